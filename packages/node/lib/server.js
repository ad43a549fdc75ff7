// Starts and stops the `ottla` program. It ends when its standard input closes, so it cannot outlive this process.
"use strict";

const { spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const path = require("node:path");
const { createInterface } = require("node:readline");
// A test's fake timers replace the global ones.
const { clearTimeout, setTimeout } = require("node:timers");
const { timeoutError } = require("./errors");
const { findProgram } = require("./program");

const LOG_LINES = 50;
const STOP_TIMEOUT_MS = 30_000;

/**
 * @typedef {object} ReadyFile
 * @property {string} bootstrap
 * @property {string | null} http
 * @property {string | null} token
 * @property {string | null} registry
 * @property {string} [ca_file]
 */

class Server {
  #program = findProgram();
  #readyFile = path.join(tmpdir(), `ottla-ready-${randomUUID()}.json`);
  #child;
  /** @type {string[]} */
  #log = [];
  /** @type {Promise<unknown>} */
  #closed;
  /** @type {Promise<void> | undefined} */
  #stopped;

  /** @param {string[]} flags */
  constructor(flags) {
    this.#child = spawn(this.#program, ["--exit-with-stdin", `--ready-file=${this.#readyFile}`, ...flags], {
      env: environment(),
      // If the runner's whole process group or job is killed, Ottla must live to remove its data.
      detached: true,
      windowsHide: true,
    });
    this.#closed = new Promise((resolve) => this.#child.on("close", resolve));
    this.#child.on("error", (error) => this.#log.push(`ottla: cannot run the program: ${error.message}`));
    createInterface({ input: this.#child.stderr }).on("line", (line) => {
      if (this.#log.push(line) > LOG_LINES) this.#log.shift();
    });
  }

  /**
   * @param {number} timeout
   * @returns {Promise<ReadyFile>}
   */
  async waitUntilReady(timeout) {
    const { stdin, stdout, stderr } = this.#child;
    // Ottla prints its start-up message once the ready file is there.
    const printed = new Promise((resolve) => stdout.on("data", resolve));
    try {
      if (!(await settlesWithin(Promise.race([printed, this.#closed]), timeout))) {
        await this.#end(1000);
        throw timeoutError(`ottla: not ready within ${timeout} ms: raise startTimeout\n${this.log()}`.trimEnd());
      }
      if (!fs.existsSync(this.#readyFile)) {
        await this.#end(STOP_TIMEOUT_MS);
        throw this.#failure(`"${this.#program}" ${this.#ending()} at its start`);
      }
      // A cluster that is never stopped must not keep this process alive.
      for (const handle of [this.#child, stdin, stdout, stderr]) /** @type {{ unref(): void }} */ (handle).unref();
      return JSON.parse(fs.readFileSync(this.#readyFile, "utf8"));
    } finally {
      fs.rmSync(this.#readyFile, { force: true });
    }
  }

  log() {
    return this.#log.join("\n");
  }

  /** Rejects if the program has failed. A second call only waits for the first. */
  stop() {
    if (this.#stopped) return this.#stopped.catch(() => {});
    this.#stopped = this.#end(STOP_TIMEOUT_MS).then((inTime) => {
      if (!inTime) throw timeoutError(`ottla: killed, as it did not stop in ${STOP_TIMEOUT_MS} ms\n${this.log()}`);
      if (this.#child.exitCode !== 0) throw this.#failure(this.#ending());
    });
    return this.#stopped;
  }

  checkRunning() {
    if (this.#stopped) throw new Error("ottla: the cluster has been stopped");
    if (this.#child.exitCode !== null || this.#child.signalCode) throw this.#failure(this.#ending());
  }

  /**
   * Closes the program's input. Gives false if the program did not end in time, and was killed.
   * @param {number} timeout
   */
  async #end(timeout) {
    this.#child.stdin.destroy();
    if (await settlesWithin(this.#closed, timeout)) return true;
    this.#child.kill("SIGKILL");
    await settlesWithin(this.#closed, timeout);
    return false;
  }

  #ending() {
    const { signalCode, exitCode } = this.#child;
    return signalCode ? `was ended by ${signalCode}` : `exited with status ${exitCode}`;
  }

  /**
   * Returns an error that begins with Ottla's own last line, if it printed one.
   * @param {string} summary
   */
  #failure(summary) {
    const last = this.#log.at(-1);
    const lines = last?.startsWith("ottla: ") ? [last, ...this.#log.slice(0, -1)] : [`ottla: ${summary}`, ...this.#log];
    return new Error(lines.join("\n").trimEnd());
  }
}

/** Leaves out Ottla's option variables, which were meant for some other cluster. */
function environment() {
  return Object.fromEntries(
    Object.entries(process.env).filter(([name]) => name === "OTTLA_LOG" || !name.startsWith("OTTLA_")),
  );
}

/**
 * Its timer also keeps this process alive meanwhile.
 * @param {Promise<unknown>} promise
 * @param {number} timeout
 * @returns {Promise<boolean>}
 */
function settlesWithin(promise, timeout) {
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(false), timeout);
    promise.then(() => {
      clearTimeout(timer);
      resolve(true);
    });
  });
}

module.exports = { Server };
