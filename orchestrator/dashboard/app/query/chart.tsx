import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { cellText, isNumber } from "../../../../core/api/query/cells.ts";
import type { QueryReply } from "../../../../core/api/replies/index.ts";
import { shortened } from "../../../../core/base/messages.ts";
import type { SqlValue } from "../../../../core/model/task/engines/sql.ts";
import { Card, Select } from "../parts/layout.tsx";

/** An answer with more rows is drawn as a line. */
const BARS_MAX = 30;
const LABEL_LENGTH_MAX = 60;

interface Series {
  name: string;
  /** A row without a finite number has no value. */
  points: { label: string; value: number | undefined }[];
  /** Each value's place on the scale, from 0 to 100. The scale includes zero. */
  placeOf(value: number): number;
  low: number;
  high: number;
}

/** Draws one column of numbers against another column, in the order of the rows. */
export function Chart({ reply: { Columns, Rows } }: { reply: QueryReply }): JSX.Element | null {
  const all = Columns.map((_, at) => at);
  const numeric = useMemo(
    () => all.filter((at) => Rows.some((row) => numberIn(row[at]) !== undefined)),
    [Rows],
  );
  const [labelAt, setLabelAt] = useState(0);
  const [valueAt, setValueAt] = useState(numeric.find((at) => at > 0) ?? numeric[0]);
  const drawing = useMemo(() => {
    if (valueAt === undefined) return undefined;
    const points = Rows.map((row) => ({
      label: shortened(cellText(row[labelAt] ?? null), LABEL_LENGTH_MAX),
      value: numberIn(row[valueAt]),
    }));
    const low = points.reduce((least, { value = 0 }) => Math.min(least, value), 0);
    const high = points.reduce((most, { value = 0 }) => Math.max(most, value), 0);
    const placeOf = (value: number): number => 100 * ((value - low) / (high - low || 1));
    const series = {
      name: `${Columns[valueAt]} by ${Columns[labelAt]}`,
      points,
      placeOf,
      low,
      high,
    };
    return points.length > BARS_MAX ? <Line {...series} /> : <Bars {...series} />;
  }, [Rows, labelAt, valueAt]);
  if (!drawing) return null;

  const optionsOf = (columns: number[]): JSX.Element[] =>
    columns.map((at) => (
      <option key={at} value={at}>
        {Columns[at]}
      </option>
    ));
  return (
    <Card
      title="Chart"
      aside={
        <>
          <Select label="Values" value={valueAt} onChange={(at) => setValueAt(Number(at))}>
            {optionsOf(numeric)}
          </Select>
          <span class="muted">by</span>
          <Select label="Labels" value={labelAt} onChange={(at) => setLabelAt(Number(at))}>
            {optionsOf(all)}
          </Select>
        </>
      }
    >
      {drawing}
    </Card>
  );
}

function Bars({ name, points, placeOf }: Series): JSX.Element {
  return (
    <ul class="bars" aria-label={name}>
      {points.map(({ label, value }, index) => {
        const [zero, end] = [placeOf(0), placeOf(value ?? 0)];
        return (
          <li key={index}>
            <bdi>{label}</bdi>
            <div>
              <i
                style={{ marginLeft: `${Math.min(zero, end)}%`, width: `${Math.abs(end - zero)}%` }}
              />
            </div>
            <b>{value === undefined ? "" : rounded(value)}</b>
          </li>
        );
      })}
    </ul>
  );
}

function Line({ name, points, placeOf, low, high }: Series): JSX.Element {
  const steps = points.map(({ value }, index) => {
    if (value === undefined) return "";
    const place = `${(100 * index) / (points.length - 1)} ${100 - placeOf(value)}`;
    return points[index - 1]?.value === undefined ? `M${place}h0` : `L${place}`;
  });
  return (
    <div class="plot">
      <div class="scale">
        {[high, (high + low) / 2, low].map((mark, index) => (
          <span key={index}>{rounded(mark)}</span>
        ))}
      </div>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={name}>
        <path class="rules" d="M0 0H100M0 50H100M0 100H100" />
        <path class="line" d={steps.join("")} />
      </svg>
      <div class="times">
        <bdi>{points[0]?.label}</bdi>
        <bdi>{points.at(-1)?.label}</bdi>
      </div>
    </div>
  );
}

function numberIn(value: SqlValue = null): number | undefined {
  const number = isNumber(value) ? Number(cellText(value)) : Number.NaN;
  return Number.isFinite(number) ? number : undefined;
}

function rounded(value: number): string {
  const digits =
    Math.abs(value) < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 };
  return value.toLocaleString(undefined, digits);
}
