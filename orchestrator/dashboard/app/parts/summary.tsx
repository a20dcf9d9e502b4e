import type { JSX } from "preact";
import type { OutcomeGroup } from "../../../../core/api/replies/index.ts";
import { nodePath } from "../state/location.ts";
import { Badge, toneOf } from "./badge.tsx";

export function NodeLink({ name }: { name: string }): JSX.Element {
  // An unplaced replica is named like "replica 2", and a node's name can't contain a space.
  return name.includes(" ") ? <span>{name}</span> : <a href={nodePath(name)}>{name}</a>;
}

/** A bar of all the nodes, and a line for each state and reason. */
export function Summary({ groups }: { groups: OutcomeGroup[] }): JSX.Element {
  return (
    <div class="summary">
      <div class="bar">
        {groups.map(({ State, Reason, Count }) => (
          <span key={State + Reason} class={toneOf(State)} style={{ flexGrow: Count }} />
        ))}
      </div>
      <ul>
        {groups.map(({ State, Reason, Count, NodeIDs }) => (
          <li key={State + Reason}>
            <span class="count">{Count.toLocaleString()}</span>
            <Badge state={State} />
            <div>
              <span class="names">
                {NodeIDs.map((name, index) => (
                  <NodeLink key={index} name={name} />
                ))}
                {Count > NodeIDs.length && (
                  <span class="muted">and {(Count - NodeIDs.length).toLocaleString()} more</span>
                )}
              </span>
              {Reason && <p class="muted">{Reason}</p>}
            </div>
          </li>
        ))}
      </ul>
    </div>
  );
}
