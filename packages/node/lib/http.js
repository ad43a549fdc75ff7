// Calls the HTTP API. Its fields are in snake case, and the kit's are in camel case.
"use strict";

const http = require("node:http");
const { json } = require("node:stream/consumers");
const { timeoutError } = require("./errors");

// Longer than any control takes. The slowest is starting a broker, which Ottla gives 30 s.
const TIMEOUT_MS = 60_000;
const WAIT_TIMED_OUT = 412;

/**
 * Gives the response's JSON.
 * @param {{ url: string, token: string | undefined }} cluster
 * @param {string} method
 * @param {string} path
 * @param {unknown} body
 * @param {number} wait How long Ottla was asked to wait, in milliseconds.
 */
async function call({ url, token }, method, path, body, wait) {
  const content = JSON.stringify(body);
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  /** @type {Promise<[number | undefined, any]>} */
  const exchange = new Promise((resolve, reject) => {
    // Unlike the global agent, a new one uses no proxy and keeps no socket open.
    const request = http.request(url, { method, path, headers, agent: false, timeout: TIMEOUT_MS + wait });
    request.on("response", (response) => json(response).then((it) => resolve([response.statusCode, it]), reject));
    request.on("timeout", () => request.destroy(new Error("timed out")));
    request.on("error", reject).end(content);
  });
  const [status, answer] = await exchange.catch((cause) => {
    throw new Error(`ottla: no response to ${method} ${url}${path}: ${cause.message}`, { cause });
  });
  if (status === 200) return renameFields(answer, camelCase);
  throw status === WAIT_TIMED_OUT ? timeoutError(`ottla: ${answer.error}`) : new Error(`ottla: ${answer.error}`);
}

/** @param {(string | number)[]} segments */
function route(...segments) {
  return `/v1/${segments.map(encodeURIComponent).join("/")}`;
}

/**
 * Returns a deep copy with other names for the fields. A record's key and value are the user's data, and keep theirs.
 * @param {any} value
 * @param {(name: string) => string} rename
 * @returns {any}
 */
function renameFields(value, rename) {
  if (Array.isArray(value)) return value.map((item) => renameFields(item, rename));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, item]) => [
      rename(name),
      name === "key" || name === "value" ? item : renameFields(item, rename),
    ]),
  );
}

/** @param {string} name */
function camelCase(name) {
  return name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
}

/** @param {string} name */
function snakeCase(name) {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

module.exports = { call, route, renameFields, snakeCase };
