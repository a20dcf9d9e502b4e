import { render } from "preact";
import { App } from "./app.tsx";
import { showTooltipsOnTap } from "./parts/tooltips.ts";
import { followLinks } from "./state/location.ts";
import { followSession } from "./state/session.ts";
import { applyTheme } from "./state/theme.ts";

applyTheme();
followSession();
followLinks();
showTooltipsOnTap();
render(<App />, document.body);
