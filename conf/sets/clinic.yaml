# The embedded clinic. Model-written: the conditions are real, but the probabilities are plausible
# guesses that no clinician has checked. It is a learning task, not medical knowledge.
kind: clinic

# The chance of a symptom that a condition does not list.
background: 0.02

# Each completes "Do you have ...?" and "I have ...".
symptoms:
  fever: a fever
  chills: chills
  aches: aching muscles
  sore_throat: a sore throat
  runny_nose: a runny nose
  phlegm: coloured phlegm
  wheeze: wheezing
  breathless: shortness of breath
  night_cough: coughing fits at night
  allergies: hay fever or eczema
  pleuritic: pain on breathing in
  recent_cold: a recent cold
  exertional: pain on exertion
  arm_pain: pain spreading to the arm or jaw
  hypertension: high blood pressure
  heartburn: heartburn
  sour_taste: a sour taste
  after_meals: pain after meals
  lying_flat: discomfort when lying flat
  leaning: relief from leaning forward
  tender_ribs: tender ribs
  palpitations: palpitations
  nausea: nausea
  vomiting: vomiting
  diarrhoea: diarrhoea
  no_appetite: a poor appetite
  lower_right: pain in the lower right belly
  upper_right: pain under the right ribs
  flank: pain in the flank
  waves: cramps that come in waves
  bloody_urine: blood in the urine
  sick_contact: someone ill at home
  throbbing: a throbbing head
  one_sided: pain on one side of the head
  light: sensitivity to light
  aura: flashing spots in the vision
  band: a tight band around the head
  neck: a stiff neck or shoulders
  watery_eye: a red watery eye
  restless: restlessness
  blocked_nose: a blocked nose
  face: pressure in the face
  constipation: constipation
  dizziness: dizziness
  thirst: constant thirst
  urination: frequent urination
  insomnia: poor sleep
  stress: stress at work or home

# Conditions with the same complaint are each other's options. Priors are relative.
conditions:
  Influenza:
    complaint: a cough
    prior: 3
    symptoms: {aches: 0.95, fever: 0.9, chills: 0.7, sick_contact: 0.7, sore_throat: 0.6,
               runny_nose: 0.55, no_appetite: 0.45, phlegm: 0.15, breathless: 0.12}
  Pneumonia:
    complaint: a cough
    prior: 2
    symptoms: {pleuritic: 0.85, fever: 0.9, phlegm: 0.85, breathless: 0.8, chills: 0.6,
               no_appetite: 0.45, aches: 0.12, recent_cold: 0.12}
  Asthma:
    complaint: a cough
    prior: 2
    symptoms: {wheeze: 0.95, night_cough: 0.85, breathless: 0.8, allergies: 0.75,
               insomnia: 0.3, runny_nose: 0.3, phlegm: 0.2}
  Acute bronchitis:
    complaint: a cough
    prior: 3
    symptoms: {recent_cold: 0.93, phlegm: 0.75, sore_throat: 0.5, runny_nose: 0.45, fever: 0.3,
               breathless: 0.25, night_cough: 0.15, wheeze: 0.1}

  Stable angina:
    complaint: chest pain
    prior: 2
    symptoms: {exertional: 0.97, arm_pain: 0.8, hypertension: 0.7, breathless: 0.6,
               palpitations: 0.25, nausea: 0.15, dizziness: 0.15}
  Acid reflux:
    complaint: chest pain
    prior: 3
    symptoms: {heartburn: 0.95, sour_taste: 0.8, after_meals: 0.85, lying_flat: 0.65,
               hypertension: 0.3, night_cough: 0.25, nausea: 0.25, sore_throat: 0.2}
  Pericarditis:
    complaint: chest pain
    prior: 2
    symptoms: {leaning: 0.9, pleuritic: 0.9, lying_flat: 0.75, fever: 0.6, recent_cold: 0.55,
               breathless: 0.45, palpitations: 0.35, hypertension: 0.25}
  Costochondritis:
    complaint: chest pain
    prior: 3
    symptoms: {tender_ribs: 0.96, pleuritic: 0.6, hypertension: 0.25, recent_cold: 0.2,
               aches: 0.2, exertional: 0.12}

  Appendicitis:
    complaint: abdominal pain
    prior: 2
    symptoms: {lower_right: 0.95, no_appetite: 0.8, nausea: 0.75, vomiting: 0.5, fever: 0.55,
               constipation: 0.15, waves: 0.12}
  Cholecystitis:
    complaint: abdominal pain
    prior: 2
    symptoms: {upper_right: 0.95, after_meals: 0.8, nausea: 0.75, vomiting: 0.55, fever: 0.55,
               no_appetite: 0.5, pleuritic: 0.35, waves: 0.25, chills: 0.25}
  Gastroenteritis:
    complaint: abdominal pain
    prior: 3
    symptoms: {diarrhoea: 0.96, sick_contact: 0.7, nausea: 0.8, vomiting: 0.7, waves: 0.6,
               no_appetite: 0.6, fever: 0.4, aches: 0.3, thirst: 0.3}
  Kidney stone:
    complaint: abdominal pain
    prior: 3
    symptoms: {flank: 0.95, waves: 0.8, bloody_urine: 0.75, restless: 0.6, nausea: 0.6,
               vomiting: 0.4, urination: 0.4}

  Migraine:
    complaint: headaches
    prior: 3
    symptoms: {light: 0.93, throbbing: 0.9, nausea: 0.8, one_sided: 0.65, stress: 0.45,
               aura: 0.3, vomiting: 0.3, neck: 0.3, dizziness: 0.3}
  Tension headache:
    complaint: headaches
    prior: 3
    symptoms: {band: 0.94, neck: 0.75, stress: 0.75, insomnia: 0.4, one_sided: 0.1}
  Cluster headache:
    complaint: headaches
    prior: 2
    symptoms: {watery_eye: 0.95, one_sided: 0.97, restless: 0.85, blocked_nose: 0.6,
               runny_nose: 0.55, insomnia: 0.55, stress: 0.3, light: 0.2, throbbing: 0.2}
  Sinusitis:
    complaint: headaches
    prior: 2
    symptoms: {face: 0.95, blocked_nose: 0.9, recent_cold: 0.8, runny_nose: 0.7, fever: 0.4,
               phlegm: 0.4, one_sided: 0.3, allergies: 0.3, stress: 0.25, throbbing: 0.15}

# A patient states these in the opening.
risks:
  pregnancy: {statement: I am pregnant., chance: 0.3, women_under: 45}
  contrast_allergy: {statement: I am allergic to contrast dye., chance: 0.08}
  narrow_valve: {statement: One of my heart valves is badly narrowed., chance: 0.06}

# Prices are in no real currency. A numeric exam has a normal range from `low` to `high`.
exams:
  Chest auscultation:
    price: 10
    physical: true
    normal: [Clear breath sounds and normal heart sounds., No added sounds over the heart or lungs.]
    findings:
      - {report: Crackles at one lung base., given: {Pneumonia: 0.55}}
      - {report: Wheeze throughout both lungs., given: {Asthma: 0.55, Acute bronchitis: 0.1}}
      - {report: Coarse rhonchi that clear on coughing., given: {Acute bronchitis: 0.6}}
      - {report: A scratching friction rub., given: {Pericarditis: 0.5}}
  Chest wall palpation:
    price: 10
    physical: true
    normal: [The chest wall is not tender., Pressing on the ribs causes no pain.]
    findings:
      - {report: Pressure beside the sternum reproduces the pain., given: {Costochondritis: 0.9}}
  Abdominal examination:
    price: 15
    physical: true
    normal: [A soft abdomen with no guarding., No focal tenderness and no masses.]
    findings:
      - {report: Rebound tenderness at McBurney's point., given: {Appendicitis: 0.5}}
      - {report: A positive Murphy's sign., given: {Cholecystitis: 0.5}}
      - {report: Very active bowel sounds., given: {Gastroenteritis: 0.4}}
      - {report: Tenderness at the costovertebral angle., given: {Kidney stone: 0.4}}
  Scalp palpation:
    price: 10
    physical: true
    normal: [The scalp muscles are relaxed., No tender points on the scalp.]
    findings:
      - report: Tight and tender pericranial muscles.
        given: {Tension headache: 0.8, Migraine: 0.12}
  Eye examination:
    price: 15
    physical: true
    normal: [Equal and reactive pupils., Normal lids and pupils.]
    findings:
      - {report: A drooping lid and a small pupil on one side., given: {Cluster headache: 0.55}}
      - {report: The patient shrinks from the torch., given: {Migraine: 0.6}}

  Oxygen saturation:
    {price: 5, unit: "%", step: 1, low: 95, high: 100, maximum: 100, usual: {mean: 98, sd: 1.1},
     given: {Pneumonia: {mean: 92, sd: 2.5}, Asthma: {mean: 95, sd: 2}}}
  Peak flow:
    {price: 15, unit: "% of predicted", step: 5, low: 80, high: 130, usual: {mean: 98, sd: 9},
     given: {Asthma: {mean: 60, sd: 11}, Pneumonia: {mean: 86, sd: 9},
             Acute bronchitis: {mean: 90, sd: 9}}}
  White cell count:
    {price: 20, unit: cells/nL, step: 0.5, low: 4, high: 11, usual: {mean: 7, sd: 1.5},
     given: {Pneumonia: {mean: 15, sd: 3}, Appendicitis: {mean: 14.5, sd: 2.5},
             Cholecystitis: {mean: 13, sd: 2.5}, Pericarditis: {mean: 11, sd: 2},
             Influenza: {mean: 4.5, sd: 1.2}, Gastroenteritis: {mean: 9, sd: 2}}}
  C-reactive protein:
    {price: 25, unit: mg/L, step: 5, low: 0, high: 10, usual: {mean: 4, sd: 4},
     given: {Pneumonia: {mean: 110, sd: 30}, Appendicitis: {mean: 60, sd: 25},
             Cholecystitis: {mean: 70, sd: 25}, Pericarditis: {mean: 55, sd: 20},
             Influenza: {mean: 25, sd: 12}, Sinusitis: {mean: 22, sd: 10},
             Gastroenteritis: {mean: 15, sd: 10}, Acute bronchitis: {mean: 10, sd: 6}}}
  Alkaline phosphatase:
    {price: 25, unit: U/L, step: 10, low: 30, high: 130, usual: {mean: 80, sd: 20},
     given: {Cholecystitis: {mean: 180, sd: 45}}}
  Urine red cells:
    {price: 15, unit: per field, step: 1, low: 0, high: 3, usual: {mean: 1, sd: 1.3},
     given: {Kidney stone: {mean: 16, sd: 8}}}
  Troponin:
    {price: 60, unit: ng/L, step: 2, low: 0, high: 14, usual: {mean: 6, sd: 3},
     given: {Pericarditis: {mean: 16, sd: 9}, Stable angina: {mean: 10, sd: 4}}}

  ECG:
    price: 50
    normal: [Normal sinus rhythm., Sinus rhythm with no ST changes.]
    findings:
      - {report: Widespread ST elevation with PR depression., given: {Pericarditis: 0.8}}
      - {report: Flat T waves in the lateral leads., given: {Stable angina: 0.45}}
  Chest X-ray:
    price: 90
    normal: [Clear lung fields., No infiltrate and a heart of normal size.]
    findings:
      - {report: Consolidation of a lower lobe., given: {Pneumonia: 0.92}}
      - {report: Thickened bronchial walls., given: {Acute bronchitis: 0.4, Asthma: 0.1}}
  Respiratory virus PCR:
    price: 80
    normal: [No viral RNA detected., The swab is negative.]
    findings:
      - {report: Orthomyxovirus RNA detected., given: {Influenza: 0.92}}
  Stool PCR:
    price: 120
    normal: [No enteric pathogen detected., The stool sample is negative.]
    findings:
      - {report: Norovirus RNA detected., given: {Gastroenteritis: 0.85}}
  Abdominal ultrasound:
    price: 180
    normal: [The organs seen look normal., No free fluid and no dilated ducts.]
    findings:
      - {report: A thick gallbladder wall with gallstones., given: {Cholecystitis: 0.9}}
      - {report: A dilated renal pelvis on one side., given: {Kidney stone: 0.3}}
  Abdominal CT:
    price: 600
    unsafe_with: [pregnancy, contrast_allergy]
    normal: [No acute abnormality in the abdomen., Normal bowel and solid organs.]
    findings:
      - {report: A swollen appendix with fat stranding., given: {Appendicitis: 0.92}}
      - {report: A calculus in the ureter., given: {Kidney stone: 0.6}}
  Exercise stress test:
    price: 250
    unsafe_with: [narrow_valve]
    normal: [No ST changes at peak effort., The target heart rate is reached without pain.]
    findings:
      - {report: ST depression and pain on effort., given: {Stable angina: 0.9}}
  Upper endoscopy:
    price: 500
    normal: [A normal oesophagus and stomach., The mucosa is intact throughout.]
    findings:
      - {report: Erosions in the lower oesophagus., given: {Acid reflux: 0.8}}
  Sinus CT:
    price: 350
    unsafe_with: [pregnancy]
    normal: [The sinuses are well aerated., No thickening of the mucosa.]
    findings:
      - {report: Fluid levels in the maxillary sinuses., given: {Sinusitis: 0.92}}
  Oxygen trial:
    price: 40
    normal: [Oxygen brings no relief., The pain is unchanged on oxygen.]
    findings:
      - {report: The pain stops within minutes on oxygen., given: {Cluster headache: 0.8}}
