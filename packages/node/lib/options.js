// A cluster's options, and the flags that they become.
"use strict";

const { inspect } = require("node:util");

const DAY_MS = 86_400_000;

/** @typedef {(name: string, value: unknown) => string[]} Converter */

/** @type {Record<keyof import("./index").Options, Converter>} */
const FLAGS = {
  brokers: single("--brokers"),
  topics: repeated("--topic="),
  set: pairs("--set", "="),
  config: single("--config"),
  listen: single("--listen"),
  advertise: single("--advertise"),
  dataDir: single("--data-dir"),
  saslUsers: pairs("--sasl-user", ":"),
  tls: toggle("--tls"),
  registry: toggle("--registry=127.0.0.1:0"),
  restore: single("--restore"),
  kafkaVersion: single("--kafka-version"),
  strict: toggle("--strict"),
  chaos: single("--chaos"),
  failOn: repeated("--fail-on="),
  args: repeated(""),
  startTimeout: (name, value) => {
    checkMilliseconds(name, value);
    return [];
  },
};

/**
 * Returns the flags for these options. An option that is undefined or null is left out.
 * @param {import("./index").Options} options
 */
function flags(options) {
  checkNames(options, Object.keys(FLAGS), ", and give any other flag in args");
  const values = new Map(Object.entries(options));
  const given = Object.entries(FLAGS).flatMap(([name, convert]) =>
    values.get(name) == null ? [] : convert(name, values.get(name)),
  );
  const has = (/** @type {string} */ name) => given.some((flag) => `${flag}=`.startsWith(`${name}=`));
  // In `args`, a property may be a word of its own after `--set`.
  if (!["--listen", "--set=listeners", "listeners"].some(has)) given.push("--listen=127.0.0.1:0");
  if (!has("--http")) given.push("--http=127.0.0.1:0");
  if (!has("--data-dir") && !has("--ephemeral")) given.push("--ephemeral");
  return given;
}

/**
 * Throws unless this is an object that has only known options.
 * @param {unknown} options
 * @param {string[]} known
 */
function checkNames(options, known, remedy = "") {
  const choices = known.join(", ");
  if (!isObject(options)) throw new TypeError(`ottla: ${inspect(options)} is not an object of options: ${choices}`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw new TypeError(`ottla: unknown option "${unknown}": use one of ${choices}${remedy}`);
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function checkMilliseconds(name, value) {
  if (typeof value !== "number" || !(value >= 0 && value <= DAY_MS)) {
    throw new RangeError(`ottla: ${name} must be milliseconds, from 0 to a day, not ${inspect(value)}`);
  }
}

/**
 * Returns true for an object that holds its data in properties, and so not for an array or a Map.
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
function isObject(value) {
  return typeof value === "object" && value !== null && !(Symbol.iterator in value);
}

/** @type {(flag: string) => Converter} */
function single(flag) {
  return (_, value) => [`${flag}=${value}`];
}

/** @type {(flag: string) => Converter} */
function toggle(flag) {
  return (name, value) => {
    if (typeof value !== "boolean") throw new TypeError(`ottla: ${name} must be true or false, not ${inspect(value)}`);
    return value ? [flag] : [];
  };
}

/** @type {(prefix: string) => Converter} */
function repeated(prefix) {
  return (name, values) => {
    if (!Array.isArray(values) || values.some((value) => typeof value !== "string")) {
      throw new TypeError(`ottla: ${name} must be an array of strings, not ${inspect(values)}`);
    }
    return values.map((value) => prefix + value);
  };
}

/** @type {(flag: string, separator: string) => Converter} */
function pairs(flag, separator) {
  return (name, values) => {
    if (!isObject(values)) throw new TypeError(`ottla: ${name} must be a plain object of names and values`);
    return Object.entries(values).map(([key, value]) => {
      if (key.includes(separator))
        throw new TypeError(`ottla: the name "${key}" in ${name} may not hold "${separator}"`);
      if (value == null) throw new TypeError(`ottla: "${key}" in ${name} is ${value}: give it a value`);
      return `${flag}=${key}${separator}${value}`;
    });
  };
}

module.exports = { flags, checkNames, checkMilliseconds, isObject };
