/* Figures rounded for people, each at most six columns wide. */
#pragma once

/* Returned by value, so that `human_bytes(n).text` lasts to the end of its statement. */
struct human {
    char text[24];
};

struct human human_bytes(double bytes);     /* 512B, 1.5KiB, 240MiB */
struct human human_count(double count);     /* 99999, 100k, 1.2M */
struct human human_rate(double per_second); /* 0, 0.4, then as a count */
struct human human_seconds(double seconds); /* 80us, 1.5ms, 12s, 3m05s, 2h10m, 4d03h */
