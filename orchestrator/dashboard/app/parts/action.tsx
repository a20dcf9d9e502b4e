import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { news } from "../state/news.ts";
import { type Refusal, refusalOf } from "../state/refusal.ts";
import { may } from "../state/session.ts";
import { Problem } from "./notice.tsx";

interface ActionProps {
  label: string;
  needs: "submit" | "admin";
  look?: "primary" | "danger";
  /** Asked first, in a dialog that has the children. */
  question?: string;
  children?: ComponentChildren;
  /** Gets the dialog's fields. */
  run(fields: FormData): Promise<unknown>;
}

/** A button that changes something. A refusal opens in a dialog. */
export function Action({ label, needs, look, question, children, run }: ActionProps): JSX.Element {
  const [isAsking, setAsking] = useState(false);
  const [isBusy, setBusy] = useState(false);
  const [problem, setProblem] = useState<Refusal>();
  const close = (): void => {
    setAsking(false);
    setProblem(undefined);
  };
  const act = async (form?: HTMLFormElement): Promise<void> => {
    if (isBusy) return;
    setBusy(true);
    await run(new FormData(form)).then(close, (error: unknown) => setProblem(refusalOf(error)));
    setBusy(false);
    news.set("anything");
  };
  return (
    <>
      <button
        type="button"
        class={look}
        disabled={!may(needs)}
        aria-busy={isBusy}
        title={may(needs) ? undefined : `This needs the role ${needs}`}
        onClick={() => (question ? setAsking(true) : act())}
      >
        {label}
      </button>
      {(isAsking || problem) && (
        <Dialog title={question ?? `${label} did not work`} onClose={close} onSubmit={act}>
          {children}
          <Problem of={problem} />
          <div class="row end">
            <button
              type="button"
              onClick={(event) => event.currentTarget.closest("dialog")?.close()}
            >
              Cancel
            </button>
            <button type="submit" class={look ?? "primary"} aria-busy={isBusy}>
              {label}
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}

interface DialogProps {
  title: string;
  children: ComponentChildren;
  onClose(): void;
  onSubmit(form: HTMLFormElement): void;
}

function Dialog({ title, children, onClose, onSubmit }: DialogProps): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          onSubmit(event.currentTarget);
        }}
      >
        <h2>{title}</h2>
        {children}
      </form>
    </dialog>
  );
}
