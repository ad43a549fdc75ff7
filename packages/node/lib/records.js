// Converts records to and from the HTTP API's JSON, in which bytes are Base64.
"use strict";

const { inspect, types } = require("node:util");
const { renameFields, snakeCase } = require("./http");
const { isObject } = require("./options");

/**
 * Encodes a record or a header.
 * @param {unknown} record
 * @returns {Record<string, unknown>}
 */
function encode(record) {
  if (!isObject(record)) {
    throw new TypeError(`ottla: a record or header is an object with a value, not ${inspect(record)}`);
  }
  const fields = renameFields({ ...record, headers: undefined }, snakeCase);
  for (const name of ["key", "value"]) {
    const given = fields[name];
    const bytes = types.isAnyArrayBuffer(given) ? new Uint8Array(given) : given;
    if (ArrayBuffer.isView(bytes)) {
      fields[`${name}_base64`] = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString("base64");
      delete fields[name];
    }
  }
  fields.headers = Array.isArray(record.headers) ? record.headers.map(encode) : record.headers;
  return fields;
}

/**
 * Decodes a record or a header, in place.
 * @param {any} fields
 */
function decode(fields) {
  for (const name of ["key", "value"]) {
    if (`${name}Base64` in fields) {
      fields[name] = Buffer.from(fields[`${name}Base64`], "base64");
      delete fields[`${name}Base64`];
    }
  }
  fields.headers?.forEach(decode);
  return fields;
}

module.exports = { encode, decode };
