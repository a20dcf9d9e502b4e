import type { S3Location } from "../../core/model/task/storage.ts";
import type { Http } from "../../core/remote/http.ts";
import { isOwnEndpoint, type S3Account, unlessAmazon } from "../../core/remote/s3/account.ts";
import { S3Bucket } from "../../core/remote/s3/bucket.ts";
import { BucketSigner } from "../../core/remote/s3/signer.ts";

export interface S3Access {
  account: S3Account;
  /** The client for the account's endpoint, which the operator configured. */
  own: Http;
  /** The client for an endpoint that a job names. */
  vetted: Http;
}

/** Uses the job's credentials if it has any. The node's are used only for the node's endpoint. */
export function openBucket(
  { account, own, vetted }: S3Access,
  location: S3Location,
): { bucket: S3Bucket; signer: BucketSigner } {
  const { Credentials, Endpoint } = location;
  const isOwn = isOwnEndpoint(account, Endpoint);
  const jobAccount: S3Account | undefined = Credentials && {
    ...(isOwn ? account : { endpoint: Endpoint && unlessAmazon(Endpoint) }),
    credentials: {
      accessKeyId: Credentials.AccessKeyID,
      secretAccessKey: Credentials.SecretAccessKey,
      sessionToken: Credentials.SessionToken,
    },
  };
  const signer = new BucketSigner(jobAccount ?? account, location);
  return { bucket: new S3Bucket(isOwn ? own : vetted, signer), signer };
}
