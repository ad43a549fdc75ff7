"""The round trip with aiokafka."""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic


async def create(bootstrap: str, name: str) -> None:
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    await admin.start()
    response = await admin.create_topics([NewTopic(name, num_partitions=3, replication_factor=1)])
    await admin.close()
    _, error_code, *_ = response.topic_errors[0]
    if error_code:
        sys.exit(str(response))


async def produce(bootstrap: str, name: str) -> None:
    async with AIOKafkaProducer(bootstrap_servers=bootstrap) as producer:
        pairs = (line.split(b"=") for line in sys.stdin.buffer.read().splitlines())
        sent = [await producer.send(name, key=key, value=value) for key, value in pairs]
        await asyncio.gather(*sent)


async def consume(bootstrap: str, name: str, count: str) -> None:
    async with AIOKafkaConsumer(
        name, bootstrap_servers=bootstrap, group_id=name, auto_offset_reset="earliest"
    ) as consumer:
        for _ in range(int(count)):
            record = await consumer.getone()
            print(f"{record.key.decode()}={record.value.decode()}")
        await consumer.commit()


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
