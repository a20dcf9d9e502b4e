import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { memberNameAt } from "../../../../core/model/gang.ts";
import { hasEnded, shortId } from "../../../../core/model/job.ts";
import { runKindOf } from "../../../../core/model/job-kinds.ts";
import { hasLifecycleTasks, stagesOf } from "../../../../core/model/task/lifecycle.ts";
import { Card, Select } from "../parts/layout.tsx";
import { type Call, send, textOf } from "../state/api.ts";
import { toApiError } from "../state/api-error.ts";
import { keepReading } from "../state/streams.ts";
import type { JobDetails } from "./job-details.ts";

const SHOWN_LENGTH_MAX = 200_000;
const REDRAW_MS = 100;
/** Opening a page must not fetch the logs of a whole large fleet. */
const NODES_READ_UNASKED_MAX = 100;

// biome-ignore lint/suspicious/noControlCharactersInRegex: colours meant for a terminal
const ESCAPES = /\x1b\[[\d;?]*[A-Za-z]/g;

interface Log {
  text: string;
  isCut?: boolean;
  isWhole?: boolean;
  problem?: string;
}

function useLog(jobId: string, query: Call["query"]): Log {
  const [log, setLog] = useState<Log>({ text: "" });
  useEffect(() => {
    setLog({ text: "" });
    if (!query) return undefined;
    return keepReading(async (signal) => {
      const read: Log = { text: "" };
      let isDue = false;
      const show = (): void => {
        isDue = false;
        if (!signal.aborted) setLog({ ...read });
      };
      try {
        for await (const piece of textOf(await send(`jobs/${jobId}/logs`, { query, signal }))) {
          read.isCut ||= read.text.length + piece.length > SHOWN_LENGTH_MAX;
          read.text = (read.text + piece).slice(-SHOWN_LENGTH_MAX);
          if (!isDue) setTimeout(show, REDRAW_MS);
          isDue = true;
        }
        read.isWhole = true;
      } catch (error) {
        const { message, body } = toApiError(error);
        if (body.Retryable) return false;
        read.problem = message;
      }
      show();
      return true;
    });
  }, [jobId, JSON.stringify(query)]);
  return log;
}

export function Logs({ job, executions, outcomes }: JobDetails): JSX.Element {
  const runs = executions.Items.filter(({ Run }) => Run > 0);
  const isLarge =
    outcomes.Summary.reduce((sum, { Count }) => sum + Count, 0) > NODES_READ_UNASKED_MAX;
  const [choice, setChoice] = useState(isLarge ? undefined : "");
  if (choice === undefined && runs[0]) setChoice(runs[0].ID);
  const [stream, setStream] = useState("");
  const [task, setTask] = useState("");
  const query = { job_version: job.Version, execution_id: choice, task, stream, follow: true };
  const { text, isCut, isWhole, problem } = useLog(
    job.ID,
    choice === undefined ? undefined : query,
  );

  const view = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) view.current?.scrollTo(0, view.current.scrollHeight);
  }, [text]);
  const nothing =
    isWhole || hasEnded(job.State.StateType)
      ? "Nothing was printed."
      : "Nothing has been printed yet.";

  return (
    <Card
      title="Logs"
      aside={
        <>
          {(runs.length > 1 || choice) && (
            <Select label="Execution" value={choice} onChange={setChoice}>
              <option value="">{runKindOf(job) === "gang" ? "All members" : "All nodes"}</option>
              {choice && !runs.some(({ ID }) => ID === choice) && (
                <option value={choice}>{shortId(choice)}</option>
              )}
              {runs.map(({ ID, NodeID, PartitionIndex }) => (
                <option key={ID} value={ID}>
                  {memberNameAt(job, PartitionIndex) ?? NodeID} ({shortId(ID)})
                </option>
              ))}
              {executions.NextToken && <option disabled>For earlier ones: dunlin job logs</option>}
            </Select>
          )}
          {hasLifecycleTasks(job) && (
            <Select label="Task" value={task} onChange={setTask}>
              {stagesOf(job.Tasks)
                .flat()
                .map(({ Name, Lifecycle }) => (
                  <option key={Name} value={Lifecycle ? Name : ""}>
                    {Name} ({Lifecycle ?? "main"})
                  </option>
                ))}
            </Select>
          )}
          <Select label="Stream" value={stream} onChange={setStream}>
            <option value="">Both streams</option>
            <option>stdout</option>
            <option>stderr</option>
          </Select>
        </>
      }
    >
      {isCut && (
        <p class="lead muted">
          This is the end of it.{" "}
          <code>
            dunlin job logs {shortId(job.ID)}
            {task && ` --task ${task}`}
          </code>{" "}
          has all that is kept.
        </p>
      )}

      <pre
        ref={view}
        class="log"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: so that the keyboard can scroll it
        tabIndex={0}
        onScroll={({ currentTarget: { scrollTop, scrollHeight, clientHeight } }) => {
          isAtEnd.current = scrollHeight - scrollTop - clientHeight < 20;
        }}
      >
        {text.replace(ESCAPES, "") || <span class="faint">{problem ?? nothing}</span>}
      </pre>
    </Card>
  );
}
