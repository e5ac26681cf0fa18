"""A Jupyter Server that opens its port only when it has a kernel that has answered once."""

from jupyter_server.serverapp import ServerApp
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection

KERNEL_ID = "00000000-0000-0000-0000-000000000000"
OPTIONS = [
    "--ip=0.0.0.0",
    "--port=8888",
    "--ServerApp.allow_remote_access=True",
    # The gateway checks the lease's token, and the pool's `access: Gateway` keeps everyone else out.
    "--IdentityProvider.token=",
    "--ServerApp.disable_check_xsrf=True",
    "--ServerApp.websocket_ping_interval=0",  # pings would make an unused lease look used
]


class PromptConnection(ZMQChannelsWebsocketConnection):
    """A cell's answer is several small messages, which Nagle's algorithm would hold back for 40 ms."""

    def connect(self):
        self.websocket_handler.set_nodelay(True)
        return super().connect()


async def warm_a_kernel(server: ServerApp) -> None:
    await server.kernel_manager.start_kernel(kernel_id=KERNEL_ID)
    client = server.kernel_manager.get_kernel(KERNEL_ID).client()
    client.start_channels()
    await client.wait_for_ready()
    # Whatever your users always import belongs here.
    await client.execute("pass", store_history=False, reply=True)
    client.stop_channels()


if __name__ == "__main__":
    server = ServerApp.instance(kernel_websocket_connection_class=PromptConnection)
    server.initialize(OPTIONS, new_httpserver=False)
    server.io_loop.run_sync(lambda: warm_a_kernel(server))
    server.init_httpserver()
    server.start()
