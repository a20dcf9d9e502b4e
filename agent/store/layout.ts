import { sortable } from "../../core/platform/store.ts";

/** When a key or a record changes its meaning, raise this, migrate, and add to test/stored. */
export const FORMAT_VERSION = 1;

/** Every key in the agent's store. Leave out the last part to get a prefix. */
export const keys = {
  incarnation: "incarnation",
  callbackPort: "callback-port",
  adminLabels: "admins-labels",
  traffic: "traffic",
  hasRunWasm: "has-run-wasm",
  trigger: (jobId = ""): string => `trigger/${jobId}`,
  image: (imageId = ""): string => `image/${imageId}`,
  imagePins: "image-pins",
  secrets: (release = ""): string => `secrets/${release}`,
  lastReport: "last-report",
  report: (number?: number): string => `report/${number === undefined ? "" : sortable(number)}`,
  execution: (executionId = ""): string => `execution/${executionId}`,
};

/** Every key in the store of the jobs' message queues. `queue.ts` names those under `messages`. */
export const queueKeys = {
  record: (jobId = ""): string => `job/${jobId}`,
  messages: (jobId: string): string => `messages/${jobId}/`,
};

// The files and folders in the agent's directory.
export const KEY_FILE = "node.key";
/** The key that came with a copied directory. It is deleted once the copy has its own key. */
export const ORIGIN_KEY_FILE = "origin.key";
export const MEMBERSHIP_FILE = "membership.json";
export const UPGRADES_FILE = "upgrades.json";
export const CRASH_LOG_FILE = "last-words.log";
export const VERSIONS_DIRECTORY = "versions";
export const INPUTS_DIRECTORY = "inputs";
export const CACHE_DIRECTORY = "cache";
export const RESERVE_DIRECTORY = "reserve";
export const KEPT_DIRECTORY = "kept";
export const WORK_DIRECTORY = "work";
export const STORE_DIRECTORY = "store";
export const QUEUES_DIRECTORY = "queues";
