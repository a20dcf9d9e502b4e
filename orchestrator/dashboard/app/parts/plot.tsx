import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Card } from "./layout.tsx";
import { clockTime } from "./time.tsx";

export type Point = [atMs: number, value: number];

const SPAN_MS_MIN = 30 * 60_000;
/** A longer gap between readings breaks the line. */
const GAP_MS = 3 * 60_000;

const MARKS = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

interface PlotProps {
  title: string;
  points: Point[];
  /** The minimum value at the top of the scale. */
  top: number;
  format(value: number): string;
  empty: string;
}

export function Plot({ title, points, top, format, empty }: PlotProps): JSX.Element {
  const [pointedMs, setPointedMs] = useState<number>();
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last)
    return (
      <Card title={title}>
        <p class="plot muted">{empty}</p>
      </Card>
    );

  const values = points.map(([, value]) => value);
  const [low, high] = [Math.floor(Math.min(0, ...values)), Math.ceil(Math.max(top, ...values))];
  const spanMs = Math.max(SPAN_MS_MIN, last[0] - first[0]);
  const fromMs = last[0] - spanMs;
  const x = ([atMs]: Point): number => (100 * (atMs - fromMs)) / spanMs;
  const y = ([, value]: Point): number => (100 * (high - value)) / (high - low);
  const distance = ([atMs]: Point): number => Math.abs(atMs - (pointedMs ?? last[0]));
  const shown = points.reduce((a, b) => (distance(b) < distance(a) ? b : a));

  return (
    <Card
      title={title}
      aside={
        <>
          <span class="muted">{clockTime(shown[0], "short")}</span>
          <b>{format(shown[1])}</b>
        </>
      }
    >
      <div class="plot">
        <div class="scale">
          {[high, (high + low) / 2, low].map((mark) => (
            <span key={mark}>{MARKS.format(mark)}</span>
          ))}
        </div>
        <div
          class="field-of-view"
          onPointerLeave={() => setPointedMs(undefined)}
          onPointerMove={({ currentTarget, clientX }) => {
            const { left, width } = currentTarget.getBoundingClientRect();
            setPointedMs(fromMs + (spanMs * (clientX - left)) / width);
          }}
        >
          <svg
            viewBox="0 0 100 100"
            preserveAspectRatio="none"
            role="img"
            aria-label={`${title}, from ${format(Math.min(...values))} to ${format(Math.max(...values))}`}
          >
            <path class="rules" d="M0 0H100M0 50H100M0 100H100" />
            {segmentsOf(points).map((segment) => {
              const line = `M${segment.map((point) => `${x(point)} ${y(point)}`).join("L")}h0`;
              return (
                <g key={segment[0][0]}>
                  <path class="area" d={`${line}V100H${x(segment[0])}`} />
                  <path class="line" d={line} />
                </g>
              );
            })}
          </svg>
          <i class="dot" style={{ left: `${x(shown)}%`, top: `${y(shown)}%` }} />
        </div>
        <div class="times">
          <span>{clockTime(fromMs, "short")}</span>
          <span>{clockTime(last[0], "short")}</span>
        </div>
      </div>
    </Card>
  );
}

function segmentsOf(points: Point[]): [Point, ...Point[]][] {
  const segments: [Point, ...Point[]][] = [];
  for (const point of points) {
    const current = segments.at(-1);
    if (current && point[0] - (current.at(-1)?.[0] ?? 0) <= GAP_MS) current.push(point);
    else segments.push([point]);
  }
  return segments;
}
