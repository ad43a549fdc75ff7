// A job of the suite, with KafkaJS and its registry client.

const { readFileSync } = require("node:fs");
const { SchemaRegistry } = require("@kafkajs/confluent-schema-registry");
const { Kafka, logLevel } = require("kafkajs");

const job = JSON.parse(readFileSync(0, "utf8"));
const registry = new SchemaRegistry({ host: job.registry });
const kafka = new Kafka({
  brokers: job.bootstrap.split(","),
  logLevel: logLevel.ERROR,
  // Its own logger writes to stdout, where the records go.
  logCreator: () => (entry) => console.error(entry.log),
});

async function register() {
  const { name, schema } = job.reference;
  await registry.register({ type: job.format, schema }, { subject: name });
  const references = [{ name, subject: name, version: 1 }];
  const subject = `${job.topic}-value`;
  return registry.register({ type: job.format, schema: job.schema, references }, { subject });
}

async function produce() {
  let id;
  try {
    ({ id } = await register());
  } catch (error) {
    if (error.status !== 409) throw error;
    return console.log(error.message);
  }
  const values = await Promise.all(job.records.map((record) => registry.encode(id, record)));
  const producer = kafka.producer();
  await producer.connect();
  await producer.send({ topic: job.topic, messages: values.map((value) => ({ value, partition: 0 })) });
  await producer.disconnect();
}

async function consume() {
  const consumer = kafka.consumer({ groupId: `kafkajs-${job.topic}`, maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topics: [job.topic], fromBeginning: true });
  const values = [];
  await new Promise((resolve, reject) => {
    const eachMessage = async ({ message }) => {
      if (values.push(message.value) === job.count) resolve();
    };
    consumer.run({ eachMessage }).catch(reject);
  });
  await consumer.disconnect();
  for (const value of values.slice(0, job.count)) {
    console.log(JSON.stringify(await registry.decode(value)));
  }
}

({ produce, consume })[job.action]();
