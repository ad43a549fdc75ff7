// The controls. Those that need a Kafka client are tested by `compat/run node_kit`.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { started, temporaryFolder } = require("./support");

const topics = ["orders:2"];

/** @param {import("ottla").Controls} kafka */
async function values(kafka, topic = "orders") {
  return (await kafka.readRecords(topic)).map((record) => record.value);
}

test("text, bytes, JSON and null come back", async (t) => {
  const kafka = await started(t, { topics });
  const headers = [{ key: "trace", value: Buffer.from([0xfe]) }];

  const positions = await kafka.writeRecords("orders", [
    { key: "ü", value: { orderId: 1 }, partition: 1, timestamp: 7 },
    { key: new Uint8Array([0, 0xff]).subarray(1), value: null, partition: 1 },
    { value: Buffer.alloc(0), headers, partition: 0 },
  ]);

  assert.deepEqual(positions[1], { partition: 1, offset: 1 });
  const [first, second, third] = await kafka.readRecords("orders");
  assert.deepEqual([first.key, first.value, first.headers], [null, "", headers]);
  assert.deepEqual([second.key, second.value, second.timestamp], ["ü", '{"orderId":1}', 7]);
  assert.deepEqual([third.key, third.value], [Buffer.from([0xff]), null]);
  assert.deepEqual(await kafka.readRecords("orders", { partition: 1, offset: 1 }), [third]);
});

test("an ArrayBuffer is written as its bytes", async (t) => {
  const kafka = await started(t, { topics });

  await kafka.writeRecords("orders", [{ value: new Uint8Array([0xff]).buffer }]);

  assert.deepEqual(await values(kafka), [Buffer.from([0xff])]);
});

test("a read goes on past one page", async (t) => {
  const kafka = await started(t, { topics });
  const half = Array(5001).fill({ value: "a", partition: 0 });
  await kafka.writeRecords("orders", half);
  await kafka.writeRecords("orders", half);

  const offsets = (await kafka.readRecords("orders")).map((record) => record.offset);

  assert.deepEqual(offsets, [...Array(10_002).keys()]);
});

test("faults are added, listed and cleared", async (t) => {
  const kafka = await started(t);
  const first = await kafka.addFault({ api: "Produce", loseReply: true });
  const second = await kafka.addFault({ api: "Fetch", clientId: "billing", delay: 250 });
  await kafka.clearFault(first);

  const left = (await kafka.faults()).map(({ id, fault }) => [id, fault.clientId, fault.delay]);
  assert.deepEqual(left, [[second, "billing", "250ms"]]);
  await kafka.clearFaults();
  assert.deepEqual(await kafka.faults(), []);
  // @ts-expect-error
  await assert.rejects(kafka.addFault({ eror: "X" }), /eror/);
});

test("brokers are controlled", async (t) => {
  const kafka = await started(t, { brokers: 3, topics: ["orders:1:3"] });
  const states = async () => (await kafka.brokers()).map((broker) => broker.state);

  await kafka.lead(3, "orders", 0);
  assert.equal((await kafka.brokers())[2].leads, 1);
  await kafka.stopBroker(1);
  await kafka.crashBroker(2);
  await kafka.stallBroker(3);
  assert.deepEqual(await states(), ["stopped", "crashed", "stalled"]);
  await kafka.resumeBroker(3);
  await kafka.startBroker(1);
  await kafka.waitUntilReady();
  assert.deepEqual(await states(), ["running", "crashed", "running"]);
});

test("a wait ends with its condition or its time", async (t) => {
  const kafka = await started(t, { topics });
  await kafka.writeRecords("orders", [{ value: "a" }]);

  await kafka.waitForTopic("orders", 1);
  await assert.rejects(kafka.waitForTopic("orders", 2, { timeout: 10 }), { name: "TimeoutError", message: /orders/ });
  await assert.rejects(kafka.waitUntilReady({ timeout: Infinity }), /timeout must be milliseconds/);
  // @ts-expect-error
  await assert.rejects(kafka.waitUntilReady(10), /not an object of options: timeout/);
});

test("a name stays text in a route", async (t) => {
  const kafka = await started(t);

  for (const group of ["a/../b?c#d %41ü", ".."]) {
    const isNamed = (/** @type {Error} */ error) => error.name === "TimeoutError" && error.message.includes(group);
    await assert.rejects(kafka.waitForMembers(group, 1, { timeout: 0 }), isNamed);
  }
});

test("a new topic is compacted", async (t) => {
  const kafka = await started(t);
  await kafka.createTopic("prices", { configs: { "cleanup.policy": "compact" } });
  await kafka.writeRecords(
    "prices",
    [1, 2].map((value) => ({ key: "tea", value })),
  );

  await kafka.clean("prices");

  assert.deepEqual(await values(kafka, "prices"), ["2"]);
});

test("a snapshot keeps what a reset deletes", async (t) => {
  const [kafka, folder] = [await started(t, { topics }), temporaryFolder()];
  await kafka.writeRecords("orders", [{ value: "tea" }]);
  await kafka.snapshot(folder);
  await kafka.reset();

  assert.deepEqual(await values(kafka), []);
  assert.deepEqual(await values(await started(t, { restore: folder })), ["tea"]);
});
