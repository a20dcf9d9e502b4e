import type { JSX } from "preact";
import type { FleetReply, NodeGlance } from "../../../../core/api/replies/index.ts";
import { plural } from "../../../../core/base/messages.ts";
import { toneOf } from "../parts/badge.tsx";
import { Empty, Heading } from "../parts/layout.tsx";
import { Pending, Problem } from "../parts/notice.tsx";
import { Search } from "../parts/search.tsx";
import { call } from "../state/api.ts";
import { useQuery } from "../state/location.ts";
import { useLive } from "../state/use-live.ts";
import { NodeGrid } from "./node-grid.tsx";

const STATES: NodeGlance["State"][] = [
  "Busy",
  "Idle",
  "Unhealthy",
  "Offline",
  "Cordoned",
  "Pending",
];

export function FleetPage(): JSX.Element {
  const [query, setQuery] = useQuery();
  const [search, state] = [query.get("q") ?? "", query.get("state") ?? ""];
  const { value, problem } = useLive(
    search,
    (signal) => call<FleetReply>("fleet", { query: { q: search }, signal }),
    ({ Kind }) => Kind !== "job",
  );
  const { Total, Items } = value ?? { Total: undefined, Items: [] };
  const countOf = (wanted: string): number => Items.filter(({ State }) => State === wanted).length;
  const shown = state ? Items.filter(({ State }) => State === state) : Items;

  return (
    <>
      <Heading
        title="Fleet"
        below={
          Total !== undefined &&
          (shown.length === Total ? "" : `${shown.length.toLocaleString()} of `) +
            plural(Total, "node").replace(/\d+/, Total.toLocaleString())
        }
      >
        <Search
          label="Name or label, such as site=oslo"
          value={search}
          onChange={(q) => setQuery({ q })}
        />
      </Heading>
      <Problem of={problem} />
      {!value && !problem && <Pending />}
      {value && (
        <div class="tiles">
          {[...STATES, ...(countOf("Rejected") > 0 ? ["Rejected"] : [])].map((each) => (
            <button
              key={each}
              type="button"
              class={`tile ${toneOf(each)}`}
              aria-pressed={each === state}
              onClick={() => setQuery({ state: each === state ? "" : each })}
            >
              <span>
                <i class={`cell ${each}`} />
                {each}
              </span>
              <b class={countOf(each) === 0 ? "muted" : undefined}>
                {countOf(each).toLocaleString()}
              </b>
            </button>
          ))}
        </div>
      )}
      {shown.length > 0 ? (
        <NodeGrid nodes={shown} />
      ) : (
        value && (
          <div class="card">
            {Total === 0 ? (
              <Empty title="No device has joined yet">
                <p>Get a token on the orchestrator, and give it to the agent on the device.</p>
                <pre>{"dunlin join-token\ndunlin agent --join TOKEN --label site=oslo"}</pre>
              </Empty>
            ) : (
              <Empty title="No node matches">
                <p>
                  Try a part of a name, or labels such as <code>gpu</code>, <code>{"cores>1"}</code>{" "}
                  or <code>site in (oslo,bergen)</code>. <a href="/">Show all</a>
                </p>
              </Empty>
            )}
          </div>
        )
      )}
    </>
  );
}
