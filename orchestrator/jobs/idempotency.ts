import { DunlinError } from "../../core/base/errors.ts";
import type { Submission } from "../../core/jobfile/schema/job-schema.ts";
import { sha256 } from "../../core/platform/ids.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";
import { fingerprintOf } from "./fingerprint.ts";

const DAY_MS = 86_400_000;
const DELETES_PER_COMMIT = 1000;

interface KeyRecord<T> {
  day: number;
  fingerprint: string;
  outcome: T;
}

/** Runs `work`, or gives its earlier outcome. @throws if the key was used for another request. */
export type KeyUse<T> = (request: unknown, work: () => Promise<T>) => Promise<T>;

/** Runs `work` unless the key was used for this job today or yesterday. */
export async function once<T>(
  transaction: Transaction,
  key: string,
  submission: Submission,
  work: () => Promise<T>,
): Promise<T> {
  const use = await lookUpKey<T>(transaction, submission.spec.Namespace, key);
  return use(requestOf(submission), work);
}

/** What must be the same for a submission to count as repeated. */
export function requestOf({ spec, force }: Submission): unknown {
  return [spec, force];
}

/** Use the key at most once, and in the same step. It is then stored in the work's commit. */
export async function lookUpKey<T>(
  transaction: Transaction,
  namespace: string,
  key: string,
): Promise<KeyUse<T>> {
  const day = Math.floor(transaction.now().steadyMs / DAY_MS);
  const name = `${namespace}/${sha256(key)}`;
  const [today, yesterday] = await Promise.all(
    [day, day - 1].map((each) => transaction.get<KeyRecord<T>>(keys.idempotency(each, name))),
  );
  const seen = today ?? yesterday;
  return async (request, work) => {
    const fingerprint = fingerprintOf(request);
    if (seen?.fingerprint === fingerprint) return seen.outcome;
    if (seen)
      throw new DunlinError(
        "ResourceInUse",
        "This Idempotency-Key was used for a different job",
        "Use a new key for each job or batch.",
      );
    const outcome = await work();
    const record: KeyRecord<T> = { day, fingerprint, outcome };
    transaction.put(keys.idempotency(day, name), record);
    return outcome;
  };
}

export async function forgetOldKeys(store: Store, writer: Writer, steadyMs: number): Promise<void> {
  const yesterday = Math.floor(steadyMs / DAY_MS) - 1;
  for (let limit = 1; ; limit = DELETES_PER_COMMIT) {
    const oldest = await store.list<KeyRecord<unknown>>({ prefix: keys.idempotency(), limit });
    const stale = oldest.filter(({ value }) => value.day < yesterday);
    if (stale.length === 0) return;
    await writer.write((transaction) => transaction.deleteAll(stale.map(({ key }) => key)));
  }
}
