"use strict";
// Each successful poll replaces the clock. A request that hangs raises no error, so a timeout is needed.
const LIVE_TIMEOUT_MS = 10000;
let liveTimer;
function restartLiveTimer() {
  const notice = document.getElementById("live-offline");
  notice.hidden = true;
  clearTimeout(liveTimer);
  liveTimer = setTimeout(() => { notice.hidden = false; }, LIVE_TIMEOUT_MS);
}
new MutationObserver(restartLiveTimer).observe(document.getElementById("live-clock").parentNode, { childList: true, subtree: true });
restartLiveTimer();
