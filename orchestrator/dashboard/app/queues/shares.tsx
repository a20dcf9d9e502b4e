import type { JSX } from "preact";
import type { QueuePoolUsage } from "../../../../core/api/queue-usage.ts";
import { formatPercent } from "../../../../core/base/units.ts";
import { formatCompute } from "../../../../core/model/resources.ts";

export interface ShareRow extends QueuePoolUsage {
  name: string;
  href?: string;
}

/** A bar of what each row uses of its pool, with a mark at its fair share. */
export function Shares({ rows }: { rows: ShareRow[] }): JSX.Element {
  return (
    <ul class="shares">
      {rows.map(({ name, href, Used, UsedShare, FairShare, WaitingJobs }) => (
        <li key={name}>
          <div class="row between">
            <span class="strong">{href ? <a href={href}>{name}</a> : name}</span>
            <span class="unbroken">
              <b>{formatPercent(UsedShare)}</b> used{" "}
              <span class="muted">· fair share {formatPercent(FairShare)}</span>
            </span>
          </div>
          <div class="gauge" aria-hidden="true">
            <span style={{ width: percent(UsedShare) }} />
            <i style={{ left: percent(FairShare) }} />
          </div>
          <div class="row between muted">
            <span>{UsedShare > 0 ? formatCompute(Used) : "Holds nothing"}</span>
            {WaitingJobs > 0 && (
              <span class="unbroken">{WaitingJobs.toLocaleString()} waiting</span>
            )}
          </div>
        </li>
      ))}
    </ul>
  );
}

export function SharesKey(): JSX.Element {
  return (
    <span class="gauge-key muted" aria-hidden="true">
      <span /> Used <i /> Fair share
    </span>
  );
}

/** The bar stops at 100%, because a node that returns with less capacity may be overcommitted. */
function percent(share: number): string {
  return `${100 * Math.min(share, 1)}%`;
}
