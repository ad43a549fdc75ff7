// Starts the image with the Kafka module of Testcontainers for Node. The tag chooses its mode.
// With a key store and its password, it gives the address of a SASL_SSL listener.

const { readFileSync } = require("node:fs");
const { text } = require("node:stream/consumers");
const { KafkaContainer } = require("@testcontainers/kafka");

async function main(image, keystore, passphrase) {
  const container = new KafkaContainer(image);
  const port = keystore ? 9096 : 9093;
  if (keystore) {
    container.withSaslSslListener({
      port,
      sasl: { mechanism: "SCRAM-SHA-512", user: { name: "ann", password: "secret" } },
      keystore: { content: readFileSync(keystore), passphrase },
    });
  }
  const kafka = await container.start();
  console.log(`${kafka.getHost()}:${kafka.getMappedPort(port)}`);
  await text(process.stdin);
  await kafka.stop();
}

main(...process.argv.slice(2));
