// One cluster for a whole run. The test runner's main process starts it, and its workers find it by the variables that
// `ottla run` also sets.
"use strict";

const { start } = require("./cluster");
const { Controls } = require("./controls");

/**
 * Vitest calls the function that a set-up returns. Jest ignores it, and calls `globalTeardown`, which finds it here.
 * @type {Set<() => Promise<void>>}
 */
const teardowns = new Set();

/** @type {typeof import("./index").globalSetup} */
function globalSetup(options) {
  return async () => {
    const cluster = await start(options);
    const earlier = setVariables({
      KAFKA_BOOTSTRAP_SERVERS: cluster.bootstrapServers,
      OTTLA_BOOTSTRAP: cluster.bootstrapServers,
      OTTLA_URL: cluster.url,
      OTTLA_HTTP_TOKEN: cluster.token,
      OTTLA_CA_FILE: cluster.caFile,
      OTTLA_REGISTRY_URL: cluster.registryUrl,
      // Without a registry, the application keeps the one that it was given.
      ...(cluster.registryUrl && { SCHEMA_REGISTRY_URL: cluster.registryUrl }),
    });
    const teardown = async () => {
      if (teardowns.delete(teardown)) setVariables(earlier);
      await cluster.stop();
    };
    teardowns.add(teardown);
    return teardown;
  };
}

async function globalTeardown() {
  await Promise.all([...teardowns].reverse().map((teardown) => teardown()));
}

/** @type {typeof import("./index").connect} */
function connect() {
  const { OTTLA_BOOTSTRAP, OTTLA_URL, OTTLA_HTTP_TOKEN, OTTLA_CA_FILE, OTTLA_REGISTRY_URL } = process.env;
  if (!OTTLA_BOOTSTRAP || !OTTLA_URL) {
    throw new Error(
      'ottla: OTTLA_BOOTSTRAP or OTTLA_URL is not set: make "ottla/global-setup" the globalSetup, or use `ottla run`',
    );
  }
  return new Controls({
    bootstrapServers: OTTLA_BOOTSTRAP,
    url: OTTLA_URL,
    token: OTTLA_HTTP_TOKEN || undefined,
    caFile: OTTLA_CA_FILE || undefined,
    registryUrl: OTTLA_REGISTRY_URL || undefined,
  });
}

/**
 * Sets or removes environment variables, and returns their earlier values.
 * @param {Record<string, string | undefined>} variables
 */
function setVariables(variables) {
  const earlier = Object.fromEntries(Object.keys(variables).map((name) => [name, process.env[name]]));
  for (const [name, value] of Object.entries(variables)) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  return earlier;
}

module.exports = { connect, globalSetup, globalTeardown };
