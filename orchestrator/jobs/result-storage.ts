import { invalid } from "../../core/base/errors.ts";
import { type Execution, type ExecutionRef, refOf } from "../../core/model/execution.ts";
import type { JobSpec } from "../../core/model/job-spec.ts";
import {
  prefixOf,
  type S3Location,
  type S3PreSignedParams,
  type S3SourceParams,
} from "../../core/model/task/storage.ts";
import type { S3Account } from "../../core/remote/s3/account.ts";
import { BucketSigner, type S3Operation } from "../../core/remote/s3/signer.ts";

export const LINK_LIFETIME_MS = 3_600_000;

/** Signs URLs for results with the orchestrator's S3 credentials. It never calls S3 itself. */
export class ResultStorage {
  readonly #account: S3Account;
  readonly #managed: S3Location | undefined;

  /** `managed` is where `s3managed` results go: a bucket, and a prefix as its key. */
  constructor(account: S3Account = {}, managed?: S3Location) {
    this.#account = account;
    this.#managed = managed;
    if (managed && !account.credentials) {
      throw invalid(
        "--results-bucket needs credentials to sign with",
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
      );
    }
  }

  /** @throws if the job needs a managed bucket and there is none, so that it does not run in vain. */
  checkPublisher({ Tasks }: JobSpec): void {
    if (Tasks.some(({ Publisher }) => Publisher.Type === "s3managed")) this.#requireManaged();
  }

  /** The URL is valid only for that execution's own object. */
  presignManaged(execution: ExecutionRef, operation: Omit<S3Operation, "key">): Promise<string> {
    const location = this.#managedLocation(execution);
    const signer = new BucketSigner(this.#account, location);
    return signer.presign({ ...operation, key: location.Key }, LINK_LIFETIME_MS);
  }

  /** A download that needs no credentials, if the result is one object that this account can sign for. */
  async presignResult(
    execution: Execution,
    lifetimeMs: number,
  ): Promise<S3PreSignedParams | undefined> {
    const { Type, Params = {} } = execution.published ?? {};
    const isManaged = Type === "s3managed" && this.#managed !== undefined;
    if (!isManaged && Type !== "s3") return undefined;
    const SourceSpec: S3SourceParams = isManaged
      ? this.#managedLocation(refOf(execution))
      : { Bucket: "", Key: "", ...Params };
    const signer = new BucketSigner(this.#account, SourceSpec);
    if (!signer.hasCredentials || prefixOf(SourceSpec.Key) !== undefined) return undefined;
    const operation = {
      method: "GET",
      key: SourceSpec.Key,
      query: { versionId: SourceSpec.VersionID },
    } as const;
    // A node reported the location, and may have got it wrong.
    const PreSignedURL = await signer.presign(operation, lifetimeMs).catch(() => undefined);
    return PreSignedURL === undefined
      ? undefined
      : { PreSignedURL, SourceSpec, ...(isManaged && { Managed: true }) };
  }

  #managedLocation({ jobId, executionId }: ExecutionRef): S3Location {
    const { Bucket, Key } = this.#requireManaged();
    return {
      Bucket,
      Key: `${Key.replace(/\/+$/, "")}/${jobId}/${executionId}.tar.gz`.replace(/^\//, ""),
    };
  }

  #requireManaged(): S3Location {
    if (this.#managed) return this.#managed;
    throw invalid(
      "The publisher s3managed needs a bucket, and this orchestrator has none",
      "Start it with --results-bucket s3://BUCKET/PREFIX, or choose another publisher.",
    );
  }
}
