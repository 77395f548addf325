-- Orthanc passes each MR image on to scanwarden as it arrives.
-- It does not try again: after an outage, `scanwarden pull` fetches what was missed.
function OnStoredInstance(instanceId, tags, metadata, origin)
  if tags["Modality"] == "MR" then
    SendToModality(instanceId, "scanwarden")
  end
end
