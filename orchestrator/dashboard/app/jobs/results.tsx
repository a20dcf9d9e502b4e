import type { JSX } from "preact";
import type { ResultView } from "../../../../core/api/replies/index.ts";
import { memberNameAt } from "../../../../core/model/gang.ts";
import { shortId } from "../../../../core/model/job.ts";
import { runKindOf } from "../../../../core/model/job-kinds.ts";
import { Card, note, Table } from "../parts/layout.tsx";
import { NodeLink } from "../parts/summary.tsx";
import { When } from "../parts/time.tsx";
import type { JobDetails } from "./job-details.ts";

export function Results({ job, results, executions }: JobDetails): JSX.Element | null {
  const { Items, NextToken } = results;
  if (Items.length === 0) return null;
  const isPartitioned =
    runKindOf(job) !== "gang" && Items.some(({ PartitionIndex }) => PartitionIndex > 0);
  return (
    <Card
      title="Results"
      aside={
        NextToken && (
          <span class="muted">
            For all: <code>dunlin job get {shortId(job.ID)}</code>
          </span>
        )
      }
    >
      <Table
        rows={Items}
        columns={{
          Directory: ({ Directory }) => Directory,
          Member: ({ PartitionIndex }) => memberNameAt(job, PartitionIndex),
          Node: ({ NodeID }) => <NodeLink name={NodeID} />,
          "-Partition": ({ PartitionIndex }) => (isPartitioned ? PartitionIndex : undefined),
          "-Run": ({ Time }) => <When at={Date.parse(Time)} />,
          Note: ({ Undownloaded }) => Undownloaded && "The only copy, kept until downloaded",
          "+Files": ({ ExecutionID }) =>
            note(executions.Items.find(({ ID }) => ID === ExecutionID)?.FileWarnings),
          Archive: (result) => <ResultLocation {...result} />,
        }}
      />
    </Card>
  );
}

/** A result's location comes from a node and is untrusted, so only a safe URL becomes a link. */
function ResultLocation({ NodeID, ExecutionID, Type, Params }: ResultView): JSX.Element {
  const params = (Params ?? {}) as Record<string, string | undefined>;
  const { URL: own = "", PreSignedURL = "", Bucket, Key, CID } = params;
  const href =
    /\/api\/v1\/results\/[\w/-]+\.tar\.gz\?.*/.exec(own)?.[0] ??
    /^https?:\/\/.*/.exec(PreSignedURL)?.[0];
  if (href)
    return (
      <a
        class="unbroken"
        href={href}
        download={`${NodeID}-${shortId(ExecutionID)}.tar.gz`}
        rel="noreferrer"
      >
        Download
      </a>
    );
  return <code>{Bucket ? `s3://${Bucket}/${Key}` : CID ? `ipfs://${CID}` : Type}</code>;
}
