// Adding a repo. Its token is stored first, so that the host can be asked about the repo.

import { senders } from "./actions.js";
import { call } from "./api.js";

senders.set("[data-repo]", async ({ token, ...repo }, path) => {
  const secret = { name: `${repo.gitPlatform.toUpperCase()}_TOKEN`, value: token, scope: repo.repoUrl };
  if (token) await call("POST", "/api/secrets", secret);
  return call("POST", path, repo);
});
