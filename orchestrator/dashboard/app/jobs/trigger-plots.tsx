import type { JSX } from "preact";
import type { TriggerSample } from "../../../../core/api/replies/index.ts";
import { formatRate } from "../../../../core/base/units.ts";
import { Plot, type Point } from "../parts/plot.tsx";
import { roughDuration } from "../parts/time.tsx";
import { useQuery } from "../state/location.ts";
import type { JobDetails } from "./job-details.ts";

const AGE_UNITS = [
  ["hours", 3600],
  ["minutes", 60],
] as const;

/** A stream's last four hours, for the whole job or for the node that the URL names. */
export function TriggerPlots({ trigger, samples }: JobDetails): JSX.Element | null {
  const [query, setQuery] = useQuery();
  if (!trigger || !samples) return null;
  const chosen = query.get("plot") ?? "";
  const nodeIds = new Set([...trigger.Items.map(({ NodeID }) => NodeID), chosen].sort());
  nodeIds.delete("");
  const series = (field: Exclude<keyof TriggerSample, "Time">, unit = 1): Point[] =>
    samples.flatMap(({ Time, [field]: value }): Point[] =>
      value === undefined ? [] : [[Date.parse(Time), value / unit]],
    );
  const oldest = Math.max(0, ...series("OldestAgeSeconds").map(([, seconds]) => seconds));
  const [ageUnit, unitSeconds] = AGE_UNITS.find(([, each]) => oldest >= 2 * each) ?? ["seconds", 1];
  const shared = { top: 2, empty: "Nothing is reported yet.", format: formatCount };
  return (
    <>
      {(nodeIds.size > 1 || chosen) && (
        <label class="row">
          Plots for
          <select
            value={chosen}
            onChange={({ currentTarget }) => setQuery({ plot: currentTarget.value })}
          >
            <option value="">All connected nodes</option>
            {[...nodeIds].map((nodeId) => (
              <option key={nodeId}>{nodeId}</option>
            ))}
          </select>
        </label>
      )}
      <div class="pair">
        <Plot {...shared} title="Rate" points={series("RunsPerSecond")} format={formatRate} />
      </div>
      <div class="pair">
        <Plot {...shared} title="Queued" points={series("Queued")} />
        <Plot
          {...shared}
          title={`Oldest, in ${ageUnit}`}
          points={series("OldestAgeSeconds", unitSeconds)}
          format={(age) => (age > 0 ? roughDuration(age * unitSeconds * 1000) : "0")}
        />
      </div>
      <div class="pair">
        <Plot {...shared} title="Failed each minute" points={series("Failed")} />
        <Plot {...shared} title="Dropped each minute" points={series("Dropped")} />
      </div>
    </>
  );
}

function formatCount(count: number): string {
  return count.toLocaleString();
}
