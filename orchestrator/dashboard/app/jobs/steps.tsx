import type { JSX } from "preact";
import type { JobView, StepRunView } from "../../../../core/api/replies/index.ts";
import { shortened } from "../../../../core/base/messages.ts";
import type { StepSpec } from "../../../../core/model/job-spec.ts";
import { inDependencyOrder, nameOfRun, type StepState } from "../../../../core/model/workflow.ts";
import { Badge, toneOf } from "../parts/badge.tsx";
import { Card, note, Table } from "../parts/layout.tsx";
import { jobPath } from "../state/location.ts";

const BOX = { width: 164, height: 52, gapX: 44, gapY: 14, nameLengthMax: 17 };

/** A step with several runs shows the first of these states that one of them has. */
const STATES_SHOWN_FIRST: StepState[] = [
  "Failed",
  "Running",
  "Queued",
  "Stopped",
  "Waiting",
  "Skipped",
];

interface Box {
  step: StepSpec;
  column: number;
  x: number;
  y: number;
}

/** A workflow's graph, and the state of each run of its steps. */
export function Steps({ job: { Steps, StepRuns = [] } }: { job: JobView }): JSX.Element | null {
  if (!Steps) return null;
  const boxes = layOut(Steps);
  const width = Math.max(...boxes.map(({ x }) => x)) + BOX.width + 1;
  const height = Math.max(...boxes.map(({ y }) => y)) + BOX.height + 1;
  const edgesInto = (to: Box): JSX.Element[] =>
    boxes
      .filter(({ step }) => to.step.DependsOn?.includes(step.Name))
      .map((from) => <path key={`${from.step.Name} ${to.step.Name}`} d={edge(from, to)} />);
  return (
    <Card title="Steps">
      <div class="steps">
        <svg width={width} height={height} aria-label="The steps and their dependencies">
          {boxes.flatMap(edgesInto)}
          {boxes.map((box) => (
            <StepBox
              key={box.step.Name}
              box={box}
              runs={StepRuns.filter(({ Step }) => Step === box.step.Name)}
            />
          ))}
        </svg>
      </div>
      {StepRuns.length > 0 && (
        <Table
          rows={StepRuns}
          columns={{
            Step: ({ Step: step, Values: values, JobID }) => (
              <a class="strong" href={JobID && jobPath(JobID)}>
                {nameOfRun({ step, values })}
              </a>
            ),
            State: ({ State }) => <Badge state={State} />,
            "+Status": ({ State, Message }) => note(Message === State ? undefined : Message),
          }}
        />
      )}
    </Card>
  );
}

function StepBox({ box, runs }: { box: Box; runs: StepRunView[] }): JSX.Element {
  const { step, x, y } = box;
  const count = (state: StepState): number => runs.filter(({ State }) => State === state).length;
  const state = STATES_SHOWN_FIRST.find(count) ?? "Completed";
  const status = runs.length > 1 ? `${state}, ${count(state)} of ${runs.length}` : state;
  const jobId = runs.length === 1 ? runs[0]?.JobID : undefined;
  return (
    <a href={jobId && jobPath(jobId)} class={runs.length > 0 ? toneOf(state) : "quiet"}>
      <title>{step.Name}</title>
      <rect x={x} y={y} width={BOX.width} height={BOX.height} rx={8} />
      <text x={x + 12} y={y + 22} class="strong">
        {shortened(step.Name, BOX.nameLengthMax)}
      </text>
      <text x={x + 12} y={y + 40} class="toned">
        {runs.length > 0 ? status : step.Type}
      </text>
    </a>
  );
}

/** Puts each step one column to the right of the last step that it depends on. */
function layOut(steps: StepSpec[]): Box[] {
  const boxes: Box[] = [];
  const rowsByColumn: number[] = [];
  for (const step of inDependencyOrder(steps)) {
    const before = boxes.filter((box) => step.DependsOn?.includes(box.step.Name));
    const column = Math.max(-1, ...before.map((box) => box.column)) + 1;
    const row = rowsByColumn[column] ?? 0;
    rowsByColumn[column] = row + 1;
    const [x, y] = [column * (BOX.width + BOX.gapX) + 1, row * (BOX.height + BOX.gapY) + 1];
    boxes.push({ step, column, x, y: y + BOX.gapY });
  }
  return boxes;
}

/** An edge that skips columns runs in the gap above its first step's row, so that no box hides it. */
function edge(from: Box, to: Box): string {
  const [startX, startY, endY] = [
    from.x + BOX.width,
    from.y + BOX.height / 2,
    to.y + BOX.height / 2,
  ];
  const curve = (x: number, fromY: number, toY: number): string =>
    `C${x + BOX.gapX / 2},${fromY} ${x + BOX.gapX / 2},${toY} ${x + BOX.gapX},${toY}`;
  if (to.column === from.column + 1) return `M${startX},${startY}${curve(startX, startY, endY)}`;
  const [gapY, lastX] = [from.y - BOX.gapY / 2, to.x - BOX.gapX];
  return `M${startX},${startY}${curve(startX, startY, gapY)}H${lastX}${curve(lastX, gapY, endY)}`;
}
