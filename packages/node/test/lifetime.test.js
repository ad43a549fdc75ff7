// Options, starting and stopping, the global set-up and the command.
"use strict";

const assert = require("node:assert/strict");
const { spawn, spawnSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { setTimeout } = require("node:timers/promises");
const { connect, globalSetup, start } = require("ottla");
const { setVariables, started, temporaryFolder } = require("./support");

const COMMAND = path.join(__dirname, "../lib/command.js");
const patient = { timeout: 60_000 };
const unixOnly = { ...patient, skip: process.platform === "win32" };

/**
 * Returns an empty folder, in which new processes keep their temporary files.
 * @param {import("node:test").TestContext} t
 */
function newTemporary(t) {
  const folder = temporaryFolder();
  setVariables(t, { TMPDIR: folder, TMP: folder });
  return folder;
}

/**
 * @param {import("node:test").TestContext} t
 * @param {string} folder
 */
async function waitUntilEmpty(t, folder) {
  while (fs.readdirSync(folder).length > 0) await setTimeout(10, null, { signal: t.signal });
}

test("a stop removes the data and ends the controls", async (t) => {
  const temporary = newTemporary(t);
  const kafka = await start();
  assert.equal(fs.readdirSync(temporary).length, 1);

  await kafka[Symbol.asyncDispose]();

  assert.deepEqual(fs.readdirSync(temporary), []);
  await kafka.stop();
  await assert.rejects(kafka.reset(), /has been stopped/);
});

for (const ending of ["is killed", "forgets to stop"]) {
  test(`a process that ${ending} leaves no data`, patient, async (t) => {
    const temporary = newTemporary(t);
    const script = 'import { start } from "ottla"; await start(); console.log(); process.stdin.resume();';
    const runner = spawn(process.execPath, ["--input-type=module", "--eval", script], { cwd: __dirname });
    t.after(() => runner.kill());
    await once(runner.stdout, "data");
    assert.equal(fs.readdirSync(temporary).length, 1);

    if (ending === "is killed") runner.kill("SIGKILL");
    else runner.stdin.end();

    await waitUntilEmpty(t, temporary);
  });
}

test("a secured cluster is controlled with its token", async (t) => {
  const kafka = await started(t, { saslUsers: { ann: "a:b" }, tls: true, set: { "num.partitions": 3 } });
  await kafka.createTopic("orders");

  assert.equal((await kafka.brokers())[0].leads, 3);
  assert.match(fs.readFileSync(kafka.caFile ?? "", "utf8"), /CERTIFICATE/);
  assert.ok(kafka.token && !kafka.log().includes(kafka.token));
});

test("a strict cluster of another release starts", async (t) => {
  const kafka = await started(t, { strict: true, kafkaVersion: "3.9" });

  assert.equal((await kafka.brokers())[0].state, "running");
});

test("listeners fix the broker's port and leave the HTTP port free", async (t) => {
  const earlier = await start();
  await earlier.stop();
  const listeners = `PLAINTEXT://${earlier.bootstrapServers}`;

  for (const options of [{ set: { listeners } }, { args: ["--set", `listeners=${listeners}`] }]) {
    const kafka = await started(t, options);

    assert.equal(kafka.bootstrapServers, earlier.bootstrapServers);
    assert.doesNotMatch(kafka.url, /:9080$/);
    await kafka.stop();
  }
});

test("the runner's variables change nothing", async (t) => {
  setVariables(t, { OTTLA_BROKERS: "3", OTTLA_HTTP: "off" });

  assert.equal((await (await started(t)).brokers()).length, 1);
});

test("a finding is listed, and with failOn fails the stop", patient, async (t) => {
  const kafka = await started(t, { topics: ["orders:2"], failOn: ["hot-partition"] });
  await kafka.writeRecords("orders", Array(1000).fill({ value: "a", partition: 0 }));
  while ((await kafka.findings()).length === 0) await setTimeout(50, null, { signal: t.signal });

  assert.equal((await kafka.findings())[0].kind, "hot-partition");
  await assert.rejects(kafka.stop(), { message: /^ottla: failed by --fail-on hot-partition/ });
  assert.match(kafka.log(), /INFO/);
});

test("a bad option is named", async () => {
  /** @type {[object, RegExp][]} */
  const cases = [
    [{ broker: 3 }, /unknown option "broker": use one of brokers, .* in args/],
    [{ topics: "orders" }, /topics must be an array/],
    [{ set: new Map() }, /set must be a plain object/],
    [{ tls: "false" }, /tls must be true or false/],
    [{ saslUsers: { "a:b": "c" } }, /may not hold ":"/],
    [{ startTimeout: -1 }, /startTimeout must be milliseconds/],
    [{ kafkaVersion: "2.8" }, /^ottla: .*'2.8'.*3.9/],
    [{ strict: true, args: ["--strict"] }, /^ottla: .*'--strict'.*multiple/],
    [{ args: ["--http=off"] }, /need the HTTP API/],
    [{ args: ["--brokrs=3"] }, /^ottla: .*'--brokrs'.*'--brokers'/],
    [{ topics: ["orders:1:3"] }, /^ottla: .*orders/],
  ];
  for (const [options, message] of cases) await assert.rejects(start(options), { message });
});

test("a missing program is named", async (t) => {
  setVariables(t, { OTTLA_BIN: path.join(temporaryFolder(), "nothing") });

  await assert.rejects(start(), /OTTLA_BIN is .*nothing/);
});

test("a program that cannot run, or hangs, fails the start", unixOnly, async (t) => {
  const program = path.join(temporaryFolder(), "ottla");
  fs.writeFileSync(program, "#!/bin/sh\nexec sleep 600\n");
  setVariables(t, { OTTLA_BIN: program });

  await assert.rejects(start(), /cannot run the program: .*EACCES/);
  fs.chmodSync(program, 0o755);
  await assert.rejects(start({ startTimeout: 50 }), { name: "TimeoutError", message: /not ready within 50 ms/ });
});

test("connect finds the cluster of the global set-up until its teardown", async (t) => {
  setVariables(t, { OTTLA_URL: "" });
  const teardown = await globalSetup({ brokers: 2, saslUsers: { ann: "secret" } })();
  const kafka = connect();

  assert.equal(process.env.KAFKA_BOOTSTRAP_SERVERS, kafka.bootstrapServers);
  assert.equal((await kafka.brokers()).length, 2);
  await teardown();
  assert.throws(connect, /ottla\/global-setup/);
});

test("the command passes on its arguments and the exit status", () => {
  const script = "console.log(process.argv[1]); process.exit(7)";
  const words = [COMMAND, "run", "--", process.execPath, "--eval", script, "a 'b' $c"];

  const { status, stdout } = spawnSync(process.execPath, words, { encoding: "utf8", ...patient });

  assert.deepEqual([status, stdout], [7, "a 'b' $c\n"]);
});

test("the command passes on SIGTERM", unixOnly, async (t) => {
  const temporary = newTemporary(t);
  const command = spawn(process.execPath, [COMMAND, "--ephemeral", "--listen=127.0.0.1:0", "--exit-with-stdin"]);
  await once(command.stdout, "data");

  command.kill("SIGTERM");

  assert.deepEqual(await once(command, "exit"), [0, null]);
  assert.deepEqual(fs.readdirSync(temporary), []);
});
