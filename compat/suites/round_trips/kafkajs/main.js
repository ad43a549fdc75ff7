// The round trip with KafkaJS.

const { readFileSync } = require("node:fs");
const { Kafka, logLevel } = require("kafkajs");

const [action, bootstrap, name, count] = process.argv.slice(2);
const kafka = new Kafka({
  brokers: bootstrap.split(","),
  logLevel: logLevel.WARN,
  // Its own logger writes to stdout, where the records go.
  logCreator: () => (entry) => console.error(entry.log),
});

async function create() {
  const admin = kafka.admin();
  await admin.connect();
  // Waiting for leaders fails where a broker learns of the topic after it has answered.
  await admin.createTopics({ topics: [{ topic: name, numPartitions: 3 }], waitForLeaders: false });
  await admin.disconnect();
}

async function produce() {
  const lines = readFileSync(0, "utf8").trim().split("\n");
  const messages = lines.map((line) => line.split("=")).map(([key, value]) => ({ key, value }));
  const producer = kafka.producer();
  await producer.connect();
  await producer.send({ topic: name, messages });
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId: name });
  await consumer.connect();
  await consumer.subscribe({ topics: [name], fromBeginning: true });
  let left = Number(count);
  await new Promise((resolve, reject) => {
    const eachMessage = async ({ message }) => {
      console.log(`${message.key}=${message.value}`);
      if (--left === 0) resolve();
    };
    consumer.run({ eachMessage }).catch(reject);
  });
  await consumer.disconnect();
}

({ create, produce, consume })[action]();
