"""The peer: an aiomqtt subscriber that unpacks and validates each BSM, and detects nothing."""

import asyncio
import sys

import aiomqtt
import msgpack
import pydantic


class Bsm(pydantic.BaseModel):
    id: str
    t: float
    lat: float | None = None
    lon: float | None = None
    elev: float | None = None
    speed: float | None = None
    heading: float | None = None
    ax: float | None = None
    ay: float | None = None
    yaw: float | None = None
    length: float | None = None
    width: float | None = None


async def main(port):
    async with aiomqtt.Client("127.0.0.1", port) as client:
        await client.subscribe("drivenorm/bsm/+")
        print("ready", flush=True)
        async for message in client.messages:
            Bsm.model_validate(msgpack.unpackb(message.payload))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
