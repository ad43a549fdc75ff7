// ottla run --topic orders -- npx jest --runInBand

const { Kafka, logLevel } = require("kafkajs");

/** Calls the HTTP API: a POST if there is a body, and else a GET. */
async function ottla(route, body) {
  const response = await fetch(process.env.OTTLA_URL + route, body && { method: "POST", body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

beforeEach(() => ottla("/v1/reset", {}));

test("a write that meets a change of leader is retried", async () => {
  await ottla("/v1/faults", { api: "Produce", error: "NOT_LEADER_OR_FOLLOWER", times: 2 });
  const brokers = process.env.KAFKA_BOOTSTRAP_SERVERS.split(",");
  const producer = new Kafka({ brokers, logLevel: logLevel.NOTHING }).producer();

  await producer.connect();
  await producer.send({ topic: "orders", messages: [{ value: "tea" }] });
  await producer.disconnect();

  const { records } = await ottla("/v1/topics/orders/partitions/0/records");
  expect(records.map((record) => record.value)).toEqual(["tea"]);
  expect((await ottla("/v1/faults"))[0].fired).toBe(2);
}, 60_000);
