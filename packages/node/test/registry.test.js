// The schema registry, and records as data.
"use strict";

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { connect, globalSetup } = require("ottla");
const { started } = require("./support");

const options = { topics: ["orders"], registry: true };
const order = { type: "record", name: "Order", fields: [{ name: "order_id", type: "long" }] };

/**
 * Gives the response's status.
 * @param {import("ottla").Controls} kafka
 */
async function register(kafka) {
  const response = await fetch(`${kafka.registryUrl}/subjects/orders-value/versions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ schema: JSON.stringify(order) }),
  });
  await response.text();
  return response.status;
}

test("records are written and read as data, whose fields keep their names", async (t) => {
  const kafka = await started(t, options);
  const short = Buffer.from([0, 0, 0, 0, 1]);
  await register(kafka);

  await kafka.writeRecords("orders", [{ value: { order_id: 21 }, valueSchema: {} }, { value: short }]);

  assert.equal((await kafka.readRecords("orders"))[0].value, "\0\0\0\0\x01\x2a");
  const [good, bad] = await kafka.readDecodedRecords("orders");
  assert.deepEqual([good.value, good.valueSchema], [{ order_id: 21 }, { id: 1, type: "AVRO" }]);
  assert.deepEqual(bad.value, short);
  assert.match(bad.valueError ?? "", /order_id/);
  await assert.rejects(kafka.writeRecords("orders", [{ value: {}, valueSchema: { id: 1 } }]), /order_id/);
});

test("a fault fails a registration", async (t) => {
  const kafka = await started(t, options);

  await kafka.addFault({ api: "RegisterSchema", error: "503" });

  assert.deepEqual([await register(kafka), await register(kafka)], [503, 200]);
});

test("the global set-up passes the registry on", async (t) => {
  t.after(await globalSetup(options)());

  assert.equal(process.env.SCHEMA_REGISTRY_URL, connect().registryUrl);
  assert.equal(await register(connect()), 200);
});
