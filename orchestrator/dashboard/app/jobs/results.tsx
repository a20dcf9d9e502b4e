import type { JSX } from "preact";
import { memberName, roleAt } from "../../../../core/model/gang.ts";
import { shortId } from "../../../../core/model/job.ts";
import type { ExecutionView, JobView, Listing } from "../../../api/replies/index.ts";
import { Card, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { NS_PER_MS, When } from "../parts/time.tsx";

const ROWS_MAX = 10;

export function Results({
  job,
  executions,
}: {
  job: JobView;
  executions: Listing<ExecutionView>;
}): JSX.Element | null {
  const published = executions.Items.filter(({ PublishedResult }) => PublishedResult.Type !== "");
  const [first] = published;
  if (!first) return null;
  const isPartitioned = !job.Gang && published.some(({ PartitionIndex }) => PartitionIndex > 0);
  const hasMore = published.length > ROWS_MAX || executions.NextToken !== "";
  return (
    <Card
      title="Results"
      aside={
        hasMore && (
          <span class="muted">
            For all: <code>dunlin job get {shortId(first.JobID)}</code>
          </span>
        )
      }
    >
      <Table
        rows={published.slice(0, ROWS_MAX)}
        columns={{
          Member: ({ PartitionIndex }) => job.Gang && memberName(roleAt(job, PartitionIndex)),
          Node: ({ NodeID }) => <NodeLink name={NodeID} />,
          "-Partition": ({ PartitionIndex }) => (isPartitioned ? PartitionIndex : undefined),
          "-Ended": ({ ModifyTime }) => <When at={ModifyTime / NS_PER_MS} />,
          Archive: (execution) => <Whereabouts {...execution} />,
        }}
      />
    </Card>
  );
}

/** A node says where its result is, so only an address that can do no harm becomes a link. */
function Whereabouts({
  NodeID,
  ID,
  PublishedResult: { Type, Params },
}: ExecutionView): JSX.Element {
  const {
    URL: own = "",
    PreSignedURL = "",
    Bucket,
    Key,
    CID,
  } = (Params ?? {}) as Record<string, string | undefined>;
  const href =
    /\/api\/v1\/results\/[\w/-]+\.tar\.gz\?.*/.exec(own)?.[0] ??
    /^https?:\/\/.*/.exec(PreSignedURL)?.[0];
  if (href)
    return (
      <a class="unbroken" href={href} download={`${NodeID}-${shortId(ID)}.tar.gz`} rel="noreferrer">
        Download
      </a>
    );
  return <code>{Bucket ? `s3://${Bucket}/${Key}` : CID ? `ipfs://${CID}` : Type}</code>;
}
