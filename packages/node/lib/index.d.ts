/// <reference lib="esnext.disposable" />

/** Starts a throwaway Kafka cluster on free ports. It ends with `stop`, or else with this process. */
export function start(options?: Options): Promise<Cluster>;

/** Returns the controls of the cluster that the global set-up, or `ottla run`, has started. */
export function connect(): Controls;

/**
 * Returns a global set-up for Jest or Vitest. It starts one cluster for the whole run, and sets `KAFKA_BOOTSTRAP_SERVERS`
 * and the variables that `connect` reads.
 */
export function globalSetup(options?: Options): () => Promise<() => Promise<void>>;

/** The flags of `ottla serve`. */
export interface Options {
  brokers?: number;
  /** Each is `NAME[:PARTITIONS[:REPLICAS[:KEY=VALUE,...]]]`. */
  topics?: readonly string[];
  /** Broker properties, by Kafka's names. */
  set?: Properties;
  config?: string;
  listen?: string;
  advertise?: string;
  dataDir?: string;
  /** Each user's password, by name. */
  saslUsers?: Readonly<Record<string, string>>;
  tls?: boolean;
  /** Serves a schema registry, at `registryUrl`. */
  registry?: boolean;
  restore?: string;
  /** The release of Kafka to answer as, such as `"3.9"`. */
  kafkaVersion?: string;
  /** Keeps Kafka's own timing, and loses every race that Kafka sometimes loses. */
  strict?: boolean;
  chaos?: number | bigint;
  /** Kinds of finding that make `stop` reject. */
  failOn?: readonly string[];
  /** Any further flags. */
  args?: readonly string[];
  /** In milliseconds. The default is 60,000. */
  startTimeout?: number;
}

export type Properties = Readonly<Record<string, string | number | boolean>>;

/** A cluster that this process has started. */
export interface Cluster extends Controls, AsyncDisposable {
  /** Ends the cluster and removes its data. Rejects if it failed, as by `failOn`. */
  stop(): Promise<void>;
  /** The last 50 lines of Ottla's log. */
  log(): string;
}

/** A control that fails rejects with Ottla's reason. Where a wait runs out, the error's name is `TimeoutError`. */
export interface Controls {
  /** The brokers' addresses, separated by commas. */
  readonly bootstrapServers: string;
  /** The address of the HTTP API and the console. */
  readonly url: string;
  /** The bearer token of the HTTP API, which a cluster with SASL or ACLs has. */
  readonly token: string | undefined;
  /** With `tls`, the certificate that clients must trust. */
  readonly caFile: string | undefined;
  /** With `registry`, the address of the schema registry. */
  readonly registryUrl: string | undefined;

  /** What clients did wrong since the start or the last reset, warnings first. */
  findings(): Promise<Finding[]>;

  /** Makes matching requests fail, come late or lose their replies. Gives the fault's id. */
  addFault(fault: Fault): Promise<number>;
  /** The faults, with how often each has fired. */
  faults(): Promise<AddedFault[]>;
  clearFault(id: number): Promise<void>;
  clearFaults(): Promise<void>;

  /** Waits until any broker is up. */
  waitUntilReady(options?: WaitOptions): Promise<void>;
  /** Waits until the topic exists, and a `read_committed` consumer can read `records`. */
  waitForTopic(topic: string, records?: number, options?: WaitOptions): Promise<void>;
  /** Waits until the group is stable with exactly this many members. */
  waitForMembers(group: string, members: number, options?: WaitOptions): Promise<void>;
  /** Waits until the group has committed past the last record of each of its partitions. */
  waitUntilCaughtUp(group: string, options?: WaitOptions): Promise<void>;

  /** Every broker, up or down. */
  brokers(): Promise<Broker[]>;
  /** Stops a broker in order: its partitions get other leaders first. */
  stopBroker(id: number): Promise<void>;
  /** Stops a broker abruptly: its sockets close, and only its files remain. */
  crashBroker(id: number): Promise<void>;
  /** Starts a broker that is down, and resolves once it has caught up. */
  startBroker(id: number): Promise<void>;
  /** Stops a broker from copying from leaders. It still serves clients. */
  stallBroker(id: number): Promise<void>;
  /** Lets a stalled broker copy again. */
  resumeBroker(id: number): Promise<void>;
  /** Makes a broker that is in the partition's ISR its leader. */
  lead(id: number, topic: string, partition: number): Promise<void>;

  /** Expires the members whose connections have closed. Gives how many there were. */
  expireGroup(group: string): Promise<number>;
  /** Aborts an open transaction and fences its producer. Gives whether one was open. */
  expireTransaction(transactionalId: string): Promise<boolean>;
  /** Rolls the topic's segments, and runs retention and compaction now. */
  clean(topic: string): Promise<void>;

  /** Writes a copy of everything to a missing or empty directory, for `restore`. */
  snapshot(directory: string): Promise<void>;
  /** Deletes topics, groups, faults and findings, then applies `topics` or `restore` again. */
  reset(): Promise<void>;

  createTopic(topic: string, options?: TopicOptions): Promise<void>;
  /** Writes to a topic that exists, with `acks=all`. Gives where each record went. */
  writeRecords(topic: string, records: readonly NewRecord[]): Promise<Position[]>;
  /** What a `read_committed` consumer can read now, by partition and then offset. */
  readRecords(topic: string, options?: ReadOptions): Promise<StoredRecord[]>;
  /** Like `readRecords`, but a key or value that has a schema in the registry is its data. */
  readDecodedRecords(topic: string, options?: ReadOptions): Promise<DecodedRecord[]>;
}

export interface WaitOptions {
  /** In milliseconds. The default is 30,000. */
  timeout?: number;
}

export interface TopicOptions {
  partitions?: number;
  replicas?: number;
  configs?: Properties;
}

export interface ReadOptions {
  /** The default is all. */
  partition?: number;
  offset?: number;
}

/** The flags of `ottla fault add`. */
export interface Fault {
  api?: string;
  topic?: string;
  partition?: number;
  group?: string;
  clientId?: string;
  broker?: number;
  error?: string;
  applied?: boolean;
  /** Milliseconds, or a duration such as `2s`. */
  delay?: number | string;
  disconnect?: boolean;
  loseReply?: boolean;
  times?: number;
  always?: boolean;
  probability?: number;
}

export interface AddedFault {
  id: number;
  fired: number;
  fault: Fault;
}

export interface Broker {
  id: number;
  state: "running" | "stalled" | "stopped" | "crashed";
  address: string | null;
  rack: string | null;
  leads: number;
  replicas: number;
  inSync: number;
}

export interface Finding {
  kind: string;
  severity: "note" | "warning";
  message: string;
  remedy: string;
  topic: string | null;
  group: string | null;
  clientId: string | null;
  firstSeenMs: number;
  lastSeenMs: number;
}

export interface Header {
  key: string | Uint8Array;
  value: string | Uint8Array | null;
}

/** A schema of the registry. Empty, it is the latest of `TOPIC-key` or `TOPIC-value`. */
export interface Schema {
  subject?: string;
  version?: number;
  id?: number;
  /** The record names its schema in a header. */
  guid?: string;
  /** The full name of a Protobuf message. The default is the schema's first. */
  message?: string;
  type?: "AVRO" | "PROTOBUF" | "JSON";
}

/**
 * A key or value is text, bytes or null. Anything else is written as JSON. With a schema it is data, which is written as
 * that schema's serializer would.
 */
export interface NewRecord {
  key?: unknown;
  keySchema?: Schema;
  value: unknown;
  valueSchema?: Schema;
  headers?: readonly Header[];
  partition?: number;
  timestamp?: number | null;
}

export interface Position {
  partition: number;
  offset: number;
}

/** A key or value is text if it is UTF-8, and otherwise a Buffer. */
export interface StoredRecord extends Position {
  topic: string;
  timestamp: number | null;
  key: string | Uint8Array | null;
  value: string | Uint8Array | null;
  headers: Header[];
}

/** A key or value with a schema is data. An error says why one is text or a Buffer instead. */
export interface DecodedRecord extends Omit<StoredRecord, "key" | "value"> {
  key: unknown;
  keySchema?: Schema;
  keyError?: string;
  value: unknown;
  valueSchema?: Schema;
  valueError?: string;
}
