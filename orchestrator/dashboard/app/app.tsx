import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { CallerView } from "../../../core/api/replies/index.ts";
import { FleetPage } from "./fleet/fleet-page.tsx";
import { NodePage } from "./fleet/node-page.tsx";
import { JobPage } from "./jobs/job-page.tsx";
import { JobsPage } from "./jobs/jobs-page.tsx";
import { useTitle } from "./parts/layout.tsx";
import { Notice, Pending, Warnings } from "./parts/notice.tsx";
import { QueryPage } from "./query/query-page.tsx";
import { QueuePage } from "./queues/queue-page.tsx";
import { QueuesPage, useHasQueues } from "./queues/queues-page.tsx";
import { SignIn } from "./sign-in.tsx";
import { ApiError } from "./state/api-error.ts";
import { useCell } from "./state/cell.ts";
import { connection, followEvents } from "./state/events.ts";
import { arrivalWarnings, currentUrl } from "./state/location.ts";
import { caller, signOut, token } from "./state/session.ts";
import { switchTheme } from "./state/theme.ts";
import { SubmitPage } from "./submit/submit-page.tsx";

const TABS = [
  ["nodes", "/", "Fleet"],
  ["jobs", "/jobs", "Jobs"],
  ["queues", "/queues", "Queues"],
  ["query", "/query", "Query"],
  ["submit", "/submit", "Submit"],
] as const;

export function App(): JSX.Element {
  const who = useCell(caller);
  return who ? <Frame who={who} /> : <SignIn />;
}

function Frame({ who }: { who: CallerView }): JSX.Element {
  const { pathname } = useCell(currentUrl);
  const status = useCell(connection);
  const warnings = useCell(arrivalWarnings);
  const [, part, name, ...rest] = pathname.replace(/\/$/, "").split("/");
  const section = part || "nodes";
  const showsQueues = useHasQueues() || section === "queues";
  const main = useRef<HTMLElement>(null);
  useEffect(followEvents, []);
  // As after a real page load, the keyboard and a screen reader start at the content.
  useEffect(() => main.current?.focus({ preventScroll: true }), [pathname]);

  return (
    <>
      <header class="top">
        <a class="brand" href="/">
          <img src="/assets/icon.svg" alt="" />
          <span>Dunlin</span>
        </a>
        <nav>
          {TABS.filter(([id]) => id !== "queues" || showsQueues).map(([id, href, label]) => (
            <a key={id} href={href} aria-current={id === section ? "page" : undefined}>
              {label}
            </a>
          ))}
        </nav>
        <span class={`link ${status === "Live" ? "good" : "warn"}`} role="status">
          <span>{status}</span>
        </span>
        <button
          type="button"
          class="plain"
          aria-label="Switch between light and dark"
          onClick={switchTheme}
        >
          <svg viewBox="0 0 16 16" width="16" height="16" aria-hidden="true">
            <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
            <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
          </svg>
        </button>
        {token.value && (
          <button type="button" class="plain" onClick={() => signOut()}>
            Sign out
          </button>
        )}
      </header>
      <main ref={main} tabIndex={-1}>
        {status === "Reconnecting" && (
          <Notice
            tone="warn"
            title="The link to the orchestrator is down"
            hint="This page may be out of date, and catches up by itself. Nodes go on working meanwhile."
          />
        )}
        <Warnings of={warnings} />
        {rest.length > 0 ? <UnknownPage /> : <Page key={pathname} section={section} name={name} />}
      </main>
      {token.value && (
        <footer class="muted">
          Signed in as {who.Name}, with the role {who.Role}
          {who.Namespaces.length > 0 && ` in ${who.Namespaces.join(", ")}`}
        </footer>
      )}
    </>
  );
}

/** The name stays URL-encoded, because it is only used in the API's paths. */
function Page({ section, name }: { section: string; name: string | undefined }): JSX.Element {
  if (section === "submit" && !name) return <SubmitPage />;
  if (section === "query" && !name) return <QueryPage />;
  if (section === "queues") return name ? <QueuePage reference={name} /> : <QueuesPage />;
  if (section === "jobs") return name ? <JobPage reference={name} /> : <JobsPage />;
  if (section === "nodes") return name ? <NodePage reference={name} /> : <FleetPage />;
  return <UnknownPage />;
}

function UnknownPage(): JSX.Element {
  useTitle("No such page");
  return (
    <Pending problem={new ApiError({ Message: `There is no page at ${location.pathname}` })} />
  );
}
