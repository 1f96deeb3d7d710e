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
