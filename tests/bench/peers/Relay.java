import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.WriteBufferWaterMark;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.net.InetSocketAddress;

/**
 * A relay with one boss, one worker and back-pressure. Each argument is LISTEN=SERVER, both as
 * host:port, or LISTEN alone for an echo. The property relay.buffer raises Netty's 64 KiB limits
 * on one read and on unsent bytes.
 */
public final class Relay {
    private static final Integer BUFFER = Integer.getInteger("relay.buffer");

    /** Writes what its channel reads to the other one, which for an echo is the same. */
    private static final class Forwarder extends ChannelInboundHandlerAdapter {
        private final Channel other;

        Forwarder(Channel other) {
            this.other = other;
        }

        @Override
        public void handlerAdded(ChannelHandlerContext context) {
            if (BUFFER != null) {
                context.channel().config()
                    .setRecvByteBufAllocator(new AdaptiveRecvByteBufAllocator(64, 1024, BUFFER))
                    .setWriteBufferWaterMark(new WriteBufferWaterMark(BUFFER / 2, BUFFER));
            }
        }

        @Override
        public void channelRead(ChannelHandlerContext context, Object bytes) {
            other.write(bytes, other.voidPromise());
            if (!other.isWritable()) {
                other.flush();
            }
        }

        @Override
        public void channelReadComplete(ChannelHandlerContext context) {
            other.flush();
        }

        @Override
        public void channelWritabilityChanged(ChannelHandlerContext context) {
            other.config().setAutoRead(context.channel().isWritable());
        }

        @Override
        public void channelInactive(ChannelHandlerContext context) {
            other.close();
        }

        @Override
        public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
            context.close();
        }
    }

    private static void dial(Channel client, InetSocketAddress server) {
        client.config().setAutoRead(false);
        ChannelFuture connect = new Bootstrap()
            .group(client.eventLoop())
            .channelFactory(NioSocketChannel::new)
            .handler(new Forwarder(client))
            .connect(server);
        client.pipeline().addLast(new Forwarder(connect.channel()));
        connect.addListener(done -> {
            if (done.isSuccess()) {
                client.config().setAutoRead(true);
            } else {
                client.close();
            }
        });
    }

    private static ChannelInitializer<Channel> relayTo(InetSocketAddress server) {
        return new ChannelInitializer<>() {
            @Override
            protected void initChannel(Channel client) {
                if (server == null) {
                    client.pipeline().addLast(new Forwarder(client));
                } else {
                    dial(client, server);
                }
            }
        };
    }

    private static InetSocketAddress address(String text) {
        String[] parts = text.split(":");
        return new InetSocketAddress(parts[0], Integer.parseInt(parts[1]));
    }

    public static void main(String[] arguments) throws InterruptedException {
        EventLoopGroup boss = new NioEventLoopGroup(1);
        EventLoopGroup worker = new NioEventLoopGroup(1);
        for (String argument : arguments) {
            String[] ends = argument.split("=");
            new ServerBootstrap()
                .group(boss, worker)
                .channel(NioServerSocketChannel.class)
                .childOption(ChannelOption.TCP_NODELAY, true)
                .childHandler(relayTo(ends.length > 1 ? address(ends[1]) : null))
                .bind(address(ends[0]))
                .sync();
        }
    }
}
