// The controls of a running cluster. index.d.ts documents each.
"use strict";

const { resolve } = require("node:path");
const { call, renameFields, route, snakeCase } = require("./http");
const { checkMilliseconds, checkNames, isObject } = require("./options");
const { decode, encode } = require("./records");

const WAIT_TIMEOUT_MS = 30_000;
const PAGE_RECORDS = "10000";

/** @typedef {import("./index").Controls} Api */

class Controls {
  #server;

  /**
   * @param {Pick<Api, "bootstrapServers" | "url" | "token" | "caFile" | "registryUrl">} addresses
   * @param {{ checkRunning(): void }} [server] The program, if this process started it.
   */
  constructor(addresses, server) {
    this.bootstrapServers = addresses.bootstrapServers;
    this.url = addresses.url;
    this.token = addresses.token;
    this.caFile = addresses.caFile;
    this.registryUrl = addresses.registryUrl;
    this.#server = server;
  }

  /** @type {Api["findings"]} */
  async findings() {
    return this.#call("GET", route("insights"));
  }

  /** @type {Api["addFault"]} */
  async addFault(fault) {
    if (!isObject(fault)) throw new TypeError('ottla: a fault is an object, as in { api: "Produce", loseReply: true }');
    const delay = typeof fault.delay === "number" ? duration(fault.delay) : fault.delay;
    return (await this.#call("POST", route("faults"), renameFields({ ...fault, delay }, snakeCase))).id;
  }

  /** @type {Api["faults"]} */
  async faults() {
    return this.#call("GET", route("faults"));
  }

  /** @type {Api["clearFault"]} */
  async clearFault(id) {
    await this.#call("DELETE", route("faults", id));
  }

  /** @type {Api["clearFaults"]} */
  async clearFaults() {
    await this.#call("DELETE", route("faults"));
  }

  /** @type {Api["waitUntilReady"]} */
  async waitUntilReady(options) {
    await this.#wait(route("wait", "ready"), {}, options);
  }

  /** @type {Api["waitForTopic"]} */
  async waitForTopic(topic, records = 0, options = {}) {
    await this.#wait(route("wait", "topics", topic), { records: `${records}` }, options);
  }

  /** @type {Api["waitForMembers"]} */
  async waitForMembers(group, members, options) {
    await this.#wait(route("wait", "groups", group), { members: `${members}` }, options);
  }

  /** @type {Api["waitUntilCaughtUp"]} */
  async waitUntilCaughtUp(group, options) {
    await this.#wait(route("wait", "groups", group), { caught_up: "true" }, options);
  }

  /** @type {Api["brokers"]} */
  async brokers() {
    return this.#call("GET", route("brokers"));
  }

  /** @type {Api["stopBroker"]} */
  async stopBroker(id) {
    await this.#call("POST", route("brokers", id, "stop"));
  }

  /** @type {Api["crashBroker"]} */
  async crashBroker(id) {
    await this.#call("POST", route("brokers", id, "crash"));
  }

  /** @type {Api["startBroker"]} */
  async startBroker(id) {
    await this.#call("POST", route("brokers", id, "start"));
  }

  /** @type {Api["stallBroker"]} */
  async stallBroker(id) {
    await this.#call("POST", route("brokers", id, "stall"));
  }

  /** @type {Api["resumeBroker"]} */
  async resumeBroker(id) {
    await this.#call("POST", route("brokers", id, "resume"));
  }

  /** @type {Api["lead"]} */
  async lead(id, topic, partition) {
    await this.#call("POST", route("brokers", id, "lead"), { topic, partition });
  }

  /** @type {Api["expireGroup"]} */
  async expireGroup(group) {
    return (await this.#call("POST", route("groups", group, "expire"))).expired;
  }

  /** @type {Api["expireTransaction"]} */
  async expireTransaction(transactionalId) {
    return (await this.#call("POST", route("transactions", transactionalId, "expire"))).expired > 0;
  }

  /** @type {Api["clean"]} */
  async clean(topic) {
    await this.#call("POST", route("topics", topic, "clean"));
  }

  /** @type {Api["snapshot"]} */
  async snapshot(directory) {
    await this.#call("POST", route("snapshot"), { directory: resolve(directory) });
  }

  /** @type {Api["reset"]} */
  async reset() {
    // Ottla refuses to reset lasting data without `yes`, which only the process that started the cluster gives.
    await this.#call("POST", route("reset"), { yes: this.#server !== undefined });
  }

  /** @type {Api["createTopic"]} */
  async createTopic(topic, options = {}) {
    checkNames(options, ["partitions", "replicas", "configs"]);
    const configs = Object.fromEntries(
      Object.entries(options.configs ?? {}).map(([name, value]) => [name, `${value}`]),
    );
    await this.#call("POST", route("topics"), { ...options, name: topic, configs });
  }

  /** @type {Api["writeRecords"]} */
  async writeRecords(topic, records) {
    if (!Array.isArray(records)) throw new TypeError('ottla: records must be an array, as in [{ value: "tea" }]');
    return this.#call("POST", route("topics", topic, "records"), { records: records.map(encode) });
  }

  /** @type {Api["readRecords"]} */
  async readRecords(topic, options = {}) {
    return this.#read(topic, options, {});
  }

  /** @type {Api["readDecodedRecords"]} */
  async readDecodedRecords(topic, options = {}) {
    return this.#read(topic, options, { decode: "true" });
  }

  /**
   * @param {string} topic
   * @param {import("./index").ReadOptions} options
   * @param {Record<string, string>} parameters
   */
  async #read(topic, options, parameters) {
    checkNames(options, ["partition", "offset"]);
    /** @type {{ partitions: { partition: number, endOffset: number | null }[] }} */
    const { partitions } = await this.#call("GET", route("topics", topic));
    const ends = new Map(partitions.map(({ partition, endOffset }) => [partition, endOffset]));
    const records = [];
    for (const partition of options.partition === undefined ? ends.keys() : [options.partition]) {
      const path = route("topics", topic, "partitions", partition, "records");
      for (let offset = options.offset ?? 0; ; ) {
        const page = await this.#call(
          "GET",
          `${path}?${new URLSearchParams({ offset: `${offset}`, limit: PAGE_RECORDS, ...parameters })}`,
        );
        records.push(...page.records.map(decode));
        // An open transaction stops the pages before the end.
        if (page.nextOffset <= offset || page.nextOffset >= (ends.get(partition) ?? 0)) break;
        offset = page.nextOffset;
      }
    }
    return records;
  }

  /**
   * @param {string} path
   * @param {Record<string, string>} condition
   * @param {import("./index").WaitOptions} options
   */
  async #wait(path, condition, options = {}) {
    checkNames(options, ["timeout"]);
    const { timeout = WAIT_TIMEOUT_MS } = options;
    checkMilliseconds("timeout", timeout);
    const query = new URLSearchParams({ ...condition, timeout: duration(timeout) });
    await this.#call("GET", `${path}?${query}`, undefined, timeout);
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {unknown} [body]
   */
  #call(method, path, body, wait = 0) {
    this.#server?.checkRunning();
    return call(this, method, path, body, wait);
  }
}

/** @param {number} milliseconds */
function duration(milliseconds) {
  return `${Math.ceil(milliseconds)}ms`;
}

module.exports = { Controls };
