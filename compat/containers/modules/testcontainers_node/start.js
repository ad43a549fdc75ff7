// Starts the image with the Kafka module of Testcontainers for Node. The tag chooses its mode.

const { text } = require("node:stream/consumers");
const { KafkaContainer } = require("@testcontainers/kafka");

async function main(image) {
  const kafka = await new KafkaContainer(image).start();
  console.log(`${kafka.getHost()}:${kafka.getMappedPort(9093)}`);
  await text(process.stdin);
  await kafka.stop();
}

main(process.argv[2]);
