import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, toApiError } from "../state/api-error.ts";
import { fleetEvents } from "../state/events.ts";
import { may } from "../state/session.ts";
import { Problem } from "./notice.tsx";
import { holdButtons, useSteady } from "./use-steady.ts";

interface ActionProps {
  label: string;
  needs: "submit" | "admin";
  variant?: "primary" | "danger";
  /** A question to confirm first, in a dialog that also shows the children. */
  question?: string;
  children?: ComponentChildren;
  /** Performs the action, with the dialog's form fields. */
  run(fields: FormData): Promise<unknown>;
}

/**
 * A button that changes something, and shows any error in a dialog. The dialog keeps the props from the
 * moment of the click, so that a live update can't change what it asks or does.
 */
export function Action(props: ActionProps): JSX.Element {
  const { label, needs, variant, question } = props;
  const [dialog, setDialog] = useState<{ action: ActionProps; problem?: ApiError }>();
  const [isBusy, setBusy] = useState(false);
  const button = useRef<HTMLButtonElement>(null);
  // A button with a question needs no delay, because its dialog names what it will change.
  const isHeld = !useSteady(button, label) && !question;
  const act = async (action: ActionProps, form?: HTMLFormElement): Promise<void> => {
    if (isBusy) return;
    setBusy(true);
    holdButtons();
    await action.run(new FormData(form)).then(
      () => setDialog(undefined),
      (error: unknown) => setDialog({ action, problem: toApiError(error) }),
    );
    setBusy(false);
    fleetEvents.set("refresh");
  };
  return (
    <>
      <button
        ref={button}
        type="button"
        class={variant}
        disabled={!may(needs)}
        aria-disabled={isHeld || undefined}
        aria-busy={isBusy}
        title={may(needs) ? undefined : `This needs the role ${needs}`}
        onKeyDown={ignoreHeldEnter}
        onClick={(event) => {
          if (isHeld || isRepeat(event)) return;
          if (question) setDialog({ action: props });
          else void act(props);
        }}
      >
        {label}
      </button>
      {dialog && (
        <Dialog
          {...dialog}
          isBusy={isBusy}
          onClose={() => setDialog(undefined)}
          onSubmit={(form) => act(dialog.action, form)}
        />
      )}
    </>
  );
}

/** The system's click count detects a double click at whatever speed the user has configured. */
function isRepeat({ detail }: MouseEvent): boolean {
  return detail > 1;
}

/** A key that is held down would press whichever button has the focus next. */
function ignoreHeldEnter(event: KeyboardEvent): void {
  if (event.repeat && event.key === "Enter") event.preventDefault();
}

interface DialogProps {
  action: ActionProps;
  problem?: ApiError;
  isBusy: boolean;
  onClose(): void;
  onSubmit(form: HTMLFormElement): void;
}

function Dialog({ action, problem, isBusy, onClose, onSubmit }: DialogProps): JSX.Element {
  const { label, variant, question, children } = action;
  const title = question ?? `${label} did not work`;
  const dialog = useRef<HTMLDialogElement>(null);
  const submit = useRef<HTMLButtonElement>(null);
  const isSteady = useSteady(submit, label, { isInDialog: true });
  useLayoutEffect(() => {
    dialog.current?.showModal();
    return holdButtons;
  }, []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose} onKeyDown={ignoreHeldEnter}>
      <form
        class="stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (isSteady) onSubmit(event.currentTarget);
        }}
      >
        <h2>{title}</h2>
        {children}
        <Problem of={problem} />
        <div class="row end">
          <button
            type="button"
            onClick={(event) => {
              if (isRepeat(event)) return;
              holdButtons();
              dialog.current?.close();
            }}
          >
            Cancel
          </button>
          <button
            ref={submit}
            type="submit"
            class={variant ?? "primary"}
            aria-disabled={!isSteady || undefined}
            aria-busy={isBusy}
            onClick={(event) => isRepeat(event) && event.preventDefault()}
          >
            {label}
          </button>
        </div>
      </form>
    </dialog>
  );
}
