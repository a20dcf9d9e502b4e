import { type Path, wrongField } from "../../base/problems.ts";
import type { JobSpec } from "../../model/job-spec.ts";
import { forwardsMessages, isLongRunning, isPerNode, sendsStdout } from "../../model/job-spec.ts";
import { isUniqueKey, labelsIn, placeholdersIn, uniqueKey } from "../../model/task/key-template.ts";
import type { LocalPublisherParams, S3PublisherParams } from "../../model/task/storage.ts";
import { deletesInputs } from "../../model/task/task.ts";

export const OWN_KEY_HINT = "Put {executionID} in the publisher's Key.";

/** @throws if the job could delete a file that is stored nowhere else. */
export function checkDeletion(spec: JobSpec): void {
  const [task] = spec.Tasks;
  if (!deletesInputs(task)) return;
  const { Type, Params } = task.Publisher;
  const isStored =
    Type !== "noop" && !sendsStdout({ Type }) && !(Params as LocalPublisherParams).Keep;
  if (!isStored || task.ResultPaths.length === 0 || (isLongRunning(spec) && !spec.Trigger))
    throw wrongField(
      ["Tasks", 0, "InputSources"],
      "DeleteOncePublished needs runs that end, ResultPaths, and a publisher that takes them off the node",
      "Copy the files to a result directory.",
    );
  const s3 = s3Of(spec);
  if (s3?.Encoding === "gzip" && (isShared(spec, s3) || isReused(spec, s3)))
    throw wrongField(
      ["Tasks", 0, "Publisher", "Params", "Key"],
      "one run's archive would replace another's, whose files are deleted by then",
      OWN_KEY_HINT,
    );
}

/** Whether the execution's ID is added to its S3 key, because a result would otherwise be lost. */
export function needsOwnKey(spec: JobSpec): boolean {
  const s3 = s3Of(spec);
  if (!s3) return false;
  // Labels in the key probably differ between nodes, and plain files keep their own names.
  const isOneArchive = s3.Encoding === "gzip" && labelsIn(s3.Key).length === 0;
  return deletesInputs(spec.Tasks[0]) || (isOneArchive && isShared(spec, s3));
}

export function resultWarnings(spec: JobSpec): string[] {
  const s3 = s3Of(spec);
  if (!s3) return [];
  if (needsOwnKey(spec))
    return [
      `Its results go to ${uniqueKey(s3)}, so that no other run can overwrite them. ${OWN_KEY_HINT}`,
    ];
  // Plain files keep their own names, and a trigger may be meant to overwrite them.
  return isShared(spec, s3) || (s3.Encoding === "gzip" && isReused(spec, s3))
    ? [`Its results may overwrite each other. ${OWN_KEY_HINT}`]
    : [];
}

/** Whether several runs put plain files under one S3 prefix, so that no run's own can be read back. */
export function mixesResults(spec: JobSpec): boolean {
  const s3 = s3Of(spec);
  return s3?.Encoding === "plain" && !needsOwnKey(spec) && isShared(spec, s3);
}

/** @throws if a step's results in S3 could replace one another, or reach a later step mixed up. */
export function checkStepKey(step: JobSpec, runs: number, isRead: boolean, at: Path): void {
  const s3 = s3Of(step);
  if (!s3 || needsOwnKey(step)) return;
  const path = [...at, "Tasks"];
  // Each run of a step, in each version and each firing of the workflow, is a job with its own ID.
  const isPerJob = placeholdersIn(s3.Key).includes("jobID");
  if (s3.Encoding === "gzip" && runs > 1 && !isPerJob)
    throw wrongField(path, "each combination's archive would replace another's", OWN_KEY_HINT);
  if (isRead && (!isPerJob || mixesResults(step)))
    throw wrongField(
      path,
      "another step reads its results, which would share their S3 key with those of other runs",
      OWN_KEY_HINT,
    );
}

/** The S3 publisher's parameters, if two executions could get the same key. */
function s3Of(spec: JobSpec): S3PublisherParams | undefined {
  const [{ Publisher }] = spec.Tasks;
  if (Publisher.Type !== "s3" || forwardsMessages(spec)) return undefined;
  const s3 = Publisher.Params as S3PublisherParams;
  return isUniqueKey(s3) ? undefined : s3;
}

/** Whether several partitions or nodes get the same key. */
function isShared(spec: JobSpec, { Key }: S3PublisherParams): boolean {
  if (spec.Count <= 1 && !isPerNode(spec)) return false;
  const distinct = [
    ...(isPerNode(spec) ? [] : ["partitionIndex"]),
    ...(spec.Type === "batch" ? [] : ["nodeID", "nodeName"]),
  ];
  return !placeholdersIn(Key).some((name) => distinct.includes(name));
}

/** Whether successive runs of a trigger get the same key. */
function isReused({ Trigger }: JobSpec, { Key }: S3PublisherParams): boolean {
  const names = placeholdersIn(Key);
  return Trigger !== undefined && !(names.includes("date") && names.includes("time"));
}
