// A cluster that this process starts and stops.
"use strict";

const { Controls } = require("./controls");
const { flags } = require("./options");
const { Server } = require("./server");

const START_TIMEOUT_MS = 60_000;

/** @type {typeof import("./index").start} */
async function start(options = {}) {
  const server = new Server(flags(options));
  const ready = await server.waitUntilReady(options.startTimeout ?? START_TIMEOUT_MS);
  if (ready.http === null) {
    await server.stop();
    throw new Error("ottla: the controls need the HTTP API: leave out --http off");
  }
  const addresses = {
    bootstrapServers: ready.bootstrap,
    url: ready.http,
    token: ready.token ?? undefined,
    caFile: ready.ca_file,
    registryUrl: ready.registry ?? undefined,
  };
  const stop = () => server.stop();
  return Object.assign(new Controls(addresses, server), { stop, log: () => server.log(), [Symbol.asyncDispose]: stop });
}

module.exports = { start };
