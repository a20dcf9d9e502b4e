import type { Http } from "../../core/remote/http.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { presignedBy } from "../../core/remote/s3/signer.ts";
import type { WithRetry } from "../link/transfer-retry.ts";
import { type Publisher, required } from "./publisher.ts";
import { uploadObject } from "./s3-upload.ts";

/** Uploads to the orchestrator's bucket with presigned URLs, so the node needs no credentials. */
export function s3ManagedPublisher(http: Http, withRetry: WithRetry): Publisher {
  return {
    formFor: () => "archive",

    async publish(_params, publication) {
      const { upload, blobs } = publication;
      const signer = presignedBy(({ method, query }, signal) =>
        blobs.presign(upload, { method, query }, signal),
      );
      const file = required(publication.archive);
      const bucket = new S3Bucket(http, signer);
      await uploadObject({ ...publication, bucket, key: "", file, withRetry });
      return {
        Type: "s3managed",
        Params: { JobID: upload.jobId, ExecutionID: upload.executionId },
      };
    },
  };
}
