"""All that the doctor meets: actions, the patient, the lab, the judge and the reward."""
