// Turns replies of /stats into what the page says: rates, timelines, and what is wrong.

import { count, countOf, duration, list } from "./format.js";

/**
 * The parts of /stats that the page uses. culvertctl(1) and culvertd(8) describe them.
 *
 * @typedef {{active: number, accepted: number, bytes_in: number, bytes_out: number}} Traffic
 * @typedef {Traffic & {closed: Record<string, number>, rejected: Record<string, number>}} Counters
 * @typedef {Traffic & {uptime_seconds: number, finished: number}} Sample
 * @typedef {Counters & {name: string, addresses: string[]}} Listener
 * @typedef {"up" | "checking" | "failing" | "down" | "draining" | "drained"} State
 *
 * @typedef {{name: string, failover: boolean, servers: number, servers_up: number,
 *   queued: number}} Pool
 * @typedef {{pool: string, address: string, name: string | null, state: State,
 *   role: string | null, backup: boolean, removed: boolean, down: boolean, active: number,
 *   max_connections: number, bytes_in: number, bytes_out: number, replies: number,
 *   reply_seconds: number, last_check: string | null,
 *   history: {state: State, age_seconds: number}[]}} Server
 * @typedef {{file: string, names: string[], key_type: string, expires_at: number,
 *   expires_in_seconds: number}} Certificate
 * @typedef {{name: string, role: string, active: number, busy_seconds: number,
 *   lag_seconds: number}} Loop
 * @typedef {{verdict: string, summary: string, certain: boolean,
 *   servers: {pool: string, address: string, verdict: string}[]}} Why
 *
 * @typedef {{version: string, uptime_seconds: number, stopping: boolean, why: Why | null,
 *   totals: Counters, listeners: Listener[], pools: Pool[],
 *   servers: Server[], certificates: Certificate[], certificate_renewal_ok: boolean,
 *   loops: Loop[], last_reload: {ok: boolean}, traffic: Sample[]}} Stats
 */

/** @typedef {"none" | "good" | "idle" | "warn" | "bad"} Tone also a class in the style sheet */
/** @typedef {{age: number, value: number}} Point */
/** @typedef {{tone: Tone, text: string}} Finding */
/** @typedef {ReturnType<typeof buildModel>} Model */

/** @type {Tone[]} */
const TONES = ["none", "good", "idle", "warn", "bad"];

/** @type {Record<State, Tone>} */
const STATE_TONES = {
  up: "good",
  checking: "idle",
  draining: "idle",
  drained: "idle",
  failing: "bad",
  down: "bad",
};

/** @type {Record<string, string>} */
const SERVER_VERDICTS = { server_slow: "slow to answer", server_network: "poor network" };

/** The reasons for a close that are the fault of a pool or of the proxy, not of a client. */
const FAULTS = ["connect_failed", "no_server", "server_down", "no_resources"];

const SLOTS = 60;
const SPAN_MIN = 30;
const SPAN_MAX = 600;
const EXPIRY_WARNING = 14 * 86400;
const BUSY_WARNING = 0.8;

/** How long the page keeps each listener's traffic, which the daemon does not. */
const LISTENER_SPAN = 60;

/**
 * Sorts trouble first.
 * @type {(a: {tone: Tone}, b: {tone: Tone}) => number}
 */
const byTone = (a, b) => TONES.indexOf(b.tone) - TONES.indexOf(a.tone);

/** @param {{bytes_in: number, bytes_out: number}} traffic */
const bytesOf = (traffic) => traffic.bytes_in + traffic.bytes_out;

/** @param {{pool: string, address: string}} server */
const keyOf = (server) => `${server.pool}/${server.address}`;

/** @param {Why} why */
export const sentence = (why) => why.summary.replace(/\.$/, "");

/** @param {Sample} sample */
const cutOf = (sample) => sample.accepted - sample.active - sample.finished;

/** @param {Stats} stats @returns {Sample} */
function sampleOf({ totals, uptime_seconds }) {
  return { ...totals, uptime_seconds, finished: totals.closed.finished ?? 0 };
}

/**
 * How much a counter has grown, or NaN without an earlier value. An upgrade resets some.
 * @param {number} value
 * @param {number | undefined} earlier
 */
const growth = (value, earlier) => Math.max(value - (earlier ?? NaN), 0);

/**
 * The rate of one of the totals: now, and in each interval that the daemon remembers.
 * @param {Stats} stats
 * @param {Stats | undefined} before
 * @param {(sample: Sample) => number} counter
 */
function rateOfTotal(stats, before, counter) {
  /** @type {(from: Sample, to: Sample) => Point} */
  const between = (from, to) => ({
    age: stats.uptime_seconds - to.uptime_seconds,
    value: growth(counter(to), counter(from)) / (to.uptime_seconds - from.uptime_seconds),
  });
  const points = stats.traffic.slice(1).map((sample, i) => between(stats.traffic[i], sample));
  const latest = points.at(-1)?.value ?? NaN;
  if (points.length > 0) {
    // The first interval's rate holds from its start, and the last one's until now.
    points.unshift({ ...points[0], age: stats.uptime_seconds - stats.traffic[0].uptime_seconds });
    points.push({ age: 0, value: latest });
  }
  return { value: before ? between(sampleOf(before), sampleOf(stats)).value : latest, points };
}

/**
 * A slot shows the worst state within it, so that a brief outage is seen.
 * @param {Server["history"]} history
 * @param {Record<State, Tone>} tones
 * @param {number} span
 */
function slotsOf(history, tones, span) {
  /** @type {Tone[]} */
  const slots = Array(SLOTS).fill("none");
  history.forEach(({ state, age_seconds }, i) => {
    if (state === "checking" && i > 0) return;
    const tone = tones[state];
    const first = Math.floor(SLOTS * (1 - age_seconds / span));
    const end = i === 0 ? SLOTS : SLOTS * (1 - history[i - 1].age_seconds / span);
    for (let slot = Math.max(Math.min(first, SLOTS - 1), 0); slot < end; slot++) {
      if (TONES.indexOf(tone) > TONES.indexOf(slots[slot])) slots[slot] = tone;
    }
  });
  return slots;
}

/**
 * @param {Server & {verdict?: string, isCovered: boolean}} server covered: another one is active
 * @param {Server | undefined} old
 * @param {number} elapsed
 * @param {number} span
 */
function describeServer(server, old, elapsed, span) {
  const { history } = server;
  const outage = history.findIndex((change) => STATE_TONES[change.state] === "bad");
  // Where the check asks for a primary, each standby fails it for good, and that is no trouble.
  const isReplica = server.isCovered && server.down && !history.some(({ state }) => state === "up");
  const tones = isReplica ? { ...STATE_TONES, down: STATE_TONES.drained } : STATE_TONES;
  const complaint = SERVER_VERDICTS[server.verdict ?? ""];
  const isUp = server.state === "up";
  const hasRecovered = isUp && outage > 0;
  const age = duration(history[0]?.age_seconds ?? 0);
  let news = isUp ? complaint : undefined;
  if (hasRecovered && !complaint) {
    const ended = history[outage - 1].age_seconds;
    const length = duration(history[outage].age_seconds - ended);
    news = `was ${history[outage].state} for ${length}, until ${duration(ended)} ago`;
  }
  /** @type {Tone} */
  const tone = news ? "warn" : tones[server.state];
  return {
    ...server,
    label: server.name ?? server.address,
    stateTone: tones[server.state],
    tone,
    news,
    age,
    complaint,
    hasRecovered,
    isReplica,
    slots: slotsOf(history, tones, span),
    byteRate: growth(bytesOf(server), old && bytesOf(old)) / elapsed,
    replyTime:
      growth(server.reply_seconds, old?.reply_seconds) / growth(server.replies, old?.replies),
  };
}

/**
 * @param {Pool} pool
 * @param {ReturnType<typeof describeServer>[]} members
 */
function describePool(pool, members) {
  /** @type {Tone[]} */
  const slots = Array.from({ length: SLOTS }, (_, slot) => {
    const has = (/** @type {Tone} */ tone) => members.some((each) => each.slots[slot] === tone);
    if (has("bad")) return has("good") ? "warn" : "bad";
    return has("good") ? "good" : has("idle") ? "idle" : "none";
  });
  const isStarting = members.some((server) => server.state === "checking");
  const hasTrouble = members.some(({ tone }) => tone === "bad" || tone === "warn");
  /** @type {Tone} */
  const tone = pool.servers_up === 0 ? (isStarting ? "idle" : "bad") : hasTrouble ? "warn" : "good";
  return {
    ...pool,
    members: members.sort(byTone),
    slots,
    tone,
    active: members.reduce((sum, server) => sum + server.active, 0),
    byteRate: members.reduce((sum, server) => sum + server.byteRate, 0),
  };
}

/**
 * @param {Stats} stats
 * @param {Stats | undefined} before
 * @param {number} elapsed
 * @param {number} span
 */
function describePools(stats, before, elapsed, span) {
  const verdicts = new Map(stats.why?.servers.map((server) => [keyOf(server), server.verdict]));
  const actives = new Set(
    stats.servers.flatMap(({ pool, role }) => (role === "active" ? pool : [])),
  );
  const old = new Map(before?.servers.map((server) => [keyOf(server), server]));
  /** @type {Map<string, ReturnType<typeof describeServer>[]>} */
  const members = new Map(stats.pools.map((pool) => [pool.name, []]));
  for (const server of stats.servers) {
    const isCovered = server.role === "standby" && actives.has(server.pool);
    const judged = { ...server, isCovered, verdict: verdicts.get(keyOf(server)) };
    members.get(server.pool)?.push(describeServer(judged, old.get(keyOf(server)), elapsed, span));
  }
  return stats.pools.map((pool) => describePool(pool, members.get(pool.name) ?? [])).sort(byTone);
}

/**
 * @param {Listener} listener
 * @param {(Listener & {points: Point[]}) | undefined} old
 * @param {number} elapsed
 */
function describeListener(listener, old, elapsed) {
  const byteRate = growth(bytesOf(listener), old && bytesOf(old)) / elapsed;
  const points = (old?.points ?? [])
    .map(({ age, value }) => ({ age: age + elapsed, value }))
    .filter(({ age }) => age <= LISTENER_SPAN);
  if (old && (byteRate > 0 || points.length > 0)) points.push({ age: 0, value: byteRate });

  /** @type {Record<string, number>} */
  const earlier = { ...old?.closed, ...old?.rejected };
  const cuts = Object.entries({ ...listener.closed, ...listener.rejected })
    .map(([reason, total]) => ({ reason, rate: growth(total, earlier[reason] ?? 0) / elapsed }))
    .filter(({ reason, rate }) => old && reason !== "finished" && rate > 0)
    .sort((a, b) => b.rate - a.rate);
  /** @type {Tone} */
  const tone = cuts.some(({ reason }) => FAULTS.includes(reason)) ? "bad" : "good";
  return {
    ...listener,
    tone,
    points,
    byteRate,
    acceptRate: growth(listener.accepted, old?.accepted) / elapsed,
    cutRate: old ? cuts.reduce((sum, { rate }) => sum + rate, 0) : NaN,
    cutReason: cuts[0]?.reason,
  };
}

/** @param {Certificate} certificate */
function describeCertificate(certificate) {
  const left = certificate.expires_in_seconds;
  /** @type {Tone} */
  const tone = left === 0 ? "bad" : left < EXPIRY_WARNING ? "warn" : "good";
  return { ...certificate, tone, label: certificate.names[0] ?? certificate.file };
}

/**
 * @param {Loop} loop
 * @param {Stats | undefined} before
 * @param {number} elapsed
 */
function describeWorker(loop, before, elapsed) {
  const old = before?.loops.find(({ name }) => name === loop.name);
  const busy = Math.min(growth(loop.busy_seconds, old?.busy_seconds) / elapsed, 1);
  /** @type {Tone} */
  const tone = busy > BUSY_WARNING ? "warn" : "none";
  return { ...loop, busy, tone };
}

/**
 * What a visitor should know, the worst first.
 * @param {Stats} stats
 * @param {ReturnType<typeof describePools>} pools
 * @param {ReturnType<typeof describeCertificate>[]} certificates the first to expire first
 */
function findTrouble(stats, pools, certificates) {
  /** @type {Finding[]} */
  const findings = [];
  /** @type {(tone: Tone, text: string) => void} */
  const add = (tone, text) => void findings.push({ tone, text });
  /** @type {(servers: {pool: string, label: string}[]) => string} */
  const named = (servers) => list(servers.map(({ pool, label }) => `${pool}/${label}`));
  const servers = pools.flatMap((pool) => pool.members);

  if (stats.stopping) add("bad", "The daemon is stopping");
  const { why } = stats;
  const dead = pools.filter((pool) => pool.tone === "bad").map((pool) => pool.name);
  if (!why) add("warn", "A worker does not answer, so there is no verdict");
  else if (why.verdict === "no_server") add("bad", sentence(why));
  else if (why.verdict !== "healthy") add("warn", sentence(why));
  if (dead.length > 0 && why?.verdict !== "no_server")
    add("bad", `No server is up in ${list(dead)}`);

  const down = servers.filter((server) => server.down && !server.isReplica);
  if (down.length === 1) add("warn", `${named(down)} has been ${down[0].state} for ${down[0].age}`);
  if (down.length > 1) add("warn", `${count(down.length)} servers are down: ${named(down)}`);

  const expiring = certificates.filter((certificate) => certificate.tone !== "good");
  if (expiring.length > 0) {
    const [{ tone, label, expires_in_seconds: left }, ...others] = expiring;
    const when = left > 0 ? `expires in ${duration(left)}` : "has expired";
    const more = others.length > 0 ? `; ${count(others.length)} more must be renewed` : "";
    add(tone, `The certificate for ${label} ${when}${more}`);
  }
  if (!stats.certificate_renewal_ok) add("warn", "A changed certificate file cannot be used");
  if (!stats.last_reload.ok) add("warn", "The last reload failed; the log says why");

  if (findings.length === 0) add("good", "Healthy");
  const back = servers.filter((server) => server.hasRecovered && !server.complaint);
  const replicas = servers.filter((server) => server.isReplica);
  if (replicas.length > 0) add("none", `On standby, and not passing the check: ${named(replicas)}`);
  if (back.length === 1) add("none", `${named(back)} ${back[0].news}`);
  if (back.length > 1) add("none", `${countOf(back.length, "server")} came back: ${named(back)}`);
  return findings.sort(byTone);
}

/**
 * @param {Stats} stats
 * @param {{stats: Stats, listeners: (Listener & {points: Point[]})[]} | undefined} previous
 *   the model of an earlier reply from the same run of the daemon
 */
export function buildModel(stats, previous) {
  const before = previous?.stats;
  const elapsed = stats.uptime_seconds - (before?.uptime_seconds ?? NaN);
  const span = Math.min(Math.max(stats.uptime_seconds, SPAN_MIN), SPAN_MAX);
  const old = new Map(previous?.listeners.map((listener) => [listener.name, listener]));
  const pools = describePools(stats, before, elapsed, span);
  const certificates = stats.certificates
    .map(describeCertificate)
    .sort((a, b) => a.expires_at - b.expires_at);
  return {
    stats,
    span,
    pools,
    certificates,
    findings: findTrouble(stats, pools, certificates),
    listeners: stats.listeners
      .map((listener) => describeListener(listener, old.get(listener.name), elapsed))
      .sort(byTone),
    workers: stats.loops
      .filter((loop) => loop.role === "worker")
      .map((loop) => describeWorker(loop, before, elapsed)),
    open: {
      value: stats.totals.active,
      points: [...stats.traffic, sampleOf(stats)].map((sample) => ({
        age: stats.uptime_seconds - sample.uptime_seconds,
        value: sample.active,
      })),
    },
    accepted: rateOfTotal(stats, before, (sample) => sample.accepted),
    bytes: rateOfTotal(stats, before, bytesOf),
    cut: rateOfTotal(stats, before, cutOf),
  };
}
