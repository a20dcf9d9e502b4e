import { describe, expect, test } from "vitest";
import { download } from "../support/api.ts";
import { clusterOf } from "../support/cluster.ts";
import { publishingJob } from "../support/guests.ts";
import { hasMinio, useMinio } from "../support/services.ts";

describe.skipIf(!hasMinio())("with one S3 key for all partitions", () => {
  const minio = useMinio();

  test("each partition keeps its own archive", async () => {
    const { api } = await clusterOf({ pi: { s3: minio.account() } }, { s3: minio.account() });
    const Bucket = await minio.bucket();
    const commands = ["env DUNLIN_PARTITION_INDEX"];
    const job = publishingJob("s3", { Bucket, Key: "out" }, commands, { Count: 2 });
    const { JobID } = await api.run(job);
    expect(await minio.keys(Bucket)).toHaveLength(2);
    const outputs = new Set();
    for (const { Params } of (await api.get(`jobs/${JobID}/results`)).Items)
      outputs.add((await download(Params.PreSignedURL)).stdout);
    expect(outputs.size).toBe(2);
  });
});
