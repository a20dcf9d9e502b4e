import { createHmac } from "node:crypto";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { formatBytes, KiB } from "../../core/base/units.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import { referencesIn } from "../../core/model/task/secret-references.ts";
import { decrypt, encrypt, keyFor } from "../../core/platform/encryption.ts";
import type { Store } from "../../core/platform/store.ts";
import { audit } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import { valuesUnder } from "../state/pages.ts";
import type { Writer } from "../state/writer.ts";

export const SECRET_BYTES_MAX = 16 * KiB;
const SECRETS_PER_JOB_MAX = 32;
const SECRETS_PER_NAMESPACE_MAX = 1000;

export interface Secret {
  namespace: string;
  name: string;
  sealed: string;
  /** An HMAC of the value. It shows whether two values differ, and reveals nothing without the key. */
  fingerprint: string;
  /** The version increases each time the value changes. */
  version: number;
  setAtMs: number;
  setBy: string;
  /** The revoked nodes that were given this value. */
  exposedTo: string[];
}

/** Secrets, by namespace. A value is sent only to a node that runs a job which names it. */
export class Secrets {
  readonly #writer: Writer;
  readonly #store: Store;
  readonly #key: Buffer;
  readonly #fingerprintKey: Buffer;

  /** `rootSecret` is not kept in the store. */
  constructor(writer: Writer, store: Store, rootSecret: string) {
    this.#writer = writer;
    this.#store = store;
    this.#key = keyFor("secrets", rootSecret);
    this.#fingerprintKey = keyFor("fingerprints of secrets", rootSecret);
  }

  set(namespace: string, name: string, value: string, by: string): Promise<Secret> {
    checkValue(value);
    const key = keys.secret(namespace, name);
    const fingerprint = createHmac("sha256", this.#fingerprintKey)
      .update(`${key} ${value}`)
      .digest("base64");
    return this.#writer.write(async (transaction) => {
      const before = await transaction.get<Secret>(key);
      if (before?.fingerprint === fingerprint) return before;
      const count = before ? 0 : (await transaction.list(keys.secret(namespace))).length;
      if (count >= SECRETS_PER_NAMESPACE_MAX)
        throw invalid(
          `The namespace has ${SECRETS_PER_NAMESPACE_MAX} secrets already`,
          "Delete some.",
        );
      const secret: Secret = {
        namespace,
        name,
        sealed: encrypt(this.#key, key, value),
        fingerprint,
        version: (before?.version ?? 0) + 1,
        setAtMs: transaction.now().wallMs,
        setBy: by,
        exposedTo: [],
      };
      transaction.put(key, secret);
      await audit(transaction, by, `Set the secret ${namespace}/${name}`);
      return secret;
    });
  }

  list(): Promise<Secret[]> {
    return valuesUnder(this.#store, keys.secret());
  }

  /** The values of a namespace's secrets, so that they can be hidden in a reply. */
  async valuesIn(namespace: string): Promise<string[]> {
    const secrets = await valuesUnder<Secret>(this.#store, keys.secret(namespace));
    return secrets.map(({ name, sealed }) =>
      decrypt(this.#key, keys.secret(namespace, name), sealed),
    );
  }

  delete(namespace: string, name: string, by: string): Promise<void> {
    const key = keys.secret(namespace, name);
    return this.#writer.write(async (transaction) => {
      if (!(await transaction.get(key)))
        throw new DunlinError(
          "NotFound",
          notFoundMessage(namespace, name),
          "See them with `dunlin secret list`.",
        );
      transaction.put(key, undefined);
      await audit(transaction, by, `Deleted the secret ${namespace}/${name}`);
    });
  }

  /** @throws if the job names a secret that does not exist. */
  async check(spec: JobSpec): Promise<void> {
    await this.#namedBy(spec, this.#store);
  }

  /** Returns a job's secret values for a node. The store records the recipient before they are sent. */
  releaseTo(keyId: string, spec: JobSpec): Promise<Record<string, string>> {
    return this.#writer.write(async (transaction) => {
      if (!transaction.state.member(keyId))
        throw new DunlinError("Unauthorized", "This node is no longer a member", "Enrol again.");
      const values: [string, string][] = [];
      const secrets = await this.#namedBy(spec, transaction);
      for (const { namespace, name, sealed, fingerprint } of secrets) {
        const key = keys.secret(namespace, name);
        const held = keys.secretHeld(keyId, key);
        if ((await transaction.get(held)) !== fingerprint) transaction.put(held, fingerprint);
        values.push([name, decrypt(this.#key, key, sealed)]);
      }
      return Object.fromEntries(values);
    });
  }

  async #namedBy({ Namespace, Tasks }: JobSpec, reader: Pick<Store, "get">): Promise<Secret[]> {
    const names = [...new Set(Tasks.flatMap((task) => referencesIn(task, "secret")))];
    if (names.length > SECRETS_PER_JOB_MAX)
      throw invalid(
        `The job names more than ${SECRETS_PER_JOB_MAX} secrets`,
        "Put several values into one.",
      );
    return Promise.all(
      names.map(async (name) => {
        const secret = await reader.get<Secret>(keys.secret(Namespace, name));
        if (secret) return secret;
        throw invalid(
          notFoundMessage(Namespace, name),
          `Store it with \`dunlin secret set ${name} --namespace ${Namespace}\`.`,
        );
      }),
    );
  }
}

function notFoundMessage(namespace: string, name: string): string {
  return `The namespace ${quote(namespace)} has no secret ${quote(name)}`;
}

/** A value must be usable as an environment variable. */
function checkValue(value: string): void {
  if (value === "")
    throw invalid("The secret is empty", "Send its value as the body, or on standard input.");
  if (value.includes("\0"))
    throw invalid("The secret is not text", "Encode it, such as with base64.");
  if (Buffer.byteLength(value) > SECRET_BYTES_MAX)
    throw new DunlinError(
      "TooLarge",
      `A secret holds up to ${formatBytes(SECRET_BYTES_MAX)}`,
      "Store a key here, and the data elsewhere.",
    );
}
