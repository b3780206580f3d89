from temporalio.client import Client
from temporalio.envconfig import ClientConfig

TASK_QUEUE = "agents"


async def connect() -> Client:
    """Connect with TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and the TLS settings."""
    settings = ClientConfig.load_client_connect_config()
    settings.setdefault("target_host", "127.0.0.1:7233")
    return await Client.connect(**settings)
