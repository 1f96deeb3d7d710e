# The embedded clinic. Model-written: the conditions are real, but the probabilities are plausible
# guesses that no clinician has checked. It is a learning task, not medical knowledge.
kind: clinic

# The chance of a symptom that a condition does not list.
background: 0.04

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
  cold_intolerance: trouble keeping warm
  weight_gain: weight gain
  weight_loss: weight loss
  constipation: constipation
  dry_skin: dry skin
  pallor: pale skin
  dizziness: dizziness
  thirst: constant thirst
  urination: frequent urination
  blurred: blurred vision
  low_mood: low mood
  insomnia: poor sleep
  no_interest: less interest in hobbies
  stress: stress at work or home

# Conditions with the same complaint are each other's options. Priors are relative.
conditions:
  Influenza:
    complaint: a cough
    prior: 3
    symptoms: {fever: 0.85, chills: 0.7, aches: 0.85, sore_throat: 0.6, runny_nose: 0.55,
               phlegm: 0.15, breathless: 0.12, sick_contact: 0.55, no_appetite: 0.45}
  Pneumonia:
    complaint: a cough
    prior: 2
    symptoms: {fever: 0.85, chills: 0.6, aches: 0.3, phlegm: 0.8, breathless: 0.75,
               pleuritic: 0.65, wheeze: 0.15, no_appetite: 0.45, recent_cold: 0.25}
  Asthma:
    complaint: a cough
    prior: 2
    symptoms: {wheeze: 0.88, breathless: 0.8, night_cough: 0.75, allergies: 0.65,
               runny_nose: 0.2, phlegm: 0.1, insomnia: 0.3, recent_cold: 0.2}
  Acute bronchitis:
    complaint: a cough
    prior: 3
    symptoms: {phlegm: 0.75, recent_cold: 0.8, sore_throat: 0.4, runny_nose: 0.4, wheeze: 0.3,
               fever: 0.2, night_cough: 0.35, aches: 0.2, breathless: 0.15}

  Stable angina:
    complaint: chest pain
    prior: 2
    symptoms: {exertional: 0.92, arm_pain: 0.65, hypertension: 0.7, breathless: 0.55,
               palpitations: 0.2, after_meals: 0.15, nausea: 0.15, dizziness: 0.15}
  Acid reflux:
    complaint: chest pain
    prior: 3
    symptoms: {heartburn: 0.88, sour_taste: 0.7, after_meals: 0.75, lying_flat: 0.65,
               night_cough: 0.25, nausea: 0.25, hypertension: 0.2, sore_throat: 0.2}
  Pericarditis:
    complaint: chest pain
    prior: 2
    symptoms: {pleuritic: 0.85, leaning: 0.75, lying_flat: 0.75, fever: 0.5, recent_cold: 0.55,
               palpitations: 0.35, breathless: 0.35, arm_pain: 0.2}
  Costochondritis:
    complaint: chest pain
    prior: 3
    symptoms: {tender_ribs: 0.9, pleuritic: 0.6, exertional: 0.35, recent_cold: 0.2,
               aches: 0.2, hypertension: 0.15, arm_pain: 0.1}

  Appendicitis:
    complaint: abdominal pain
    prior: 2
    symptoms: {lower_right: 0.88, no_appetite: 0.8, nausea: 0.75, vomiting: 0.5, fever: 0.55,
               diarrhoea: 0.12, constipation: 0.15, waves: 0.12}
  Cholecystitis:
    complaint: abdominal pain
    prior: 2
    symptoms: {upper_right: 0.88, after_meals: 0.7, nausea: 0.75, vomiting: 0.55, fever: 0.55,
               no_appetite: 0.5, pleuritic: 0.35, waves: 0.25, chills: 0.25}
  Gastroenteritis:
    complaint: abdominal pain
    prior: 3
    symptoms: {diarrhoea: 0.9, nausea: 0.8, vomiting: 0.7, waves: 0.6, sick_contact: 0.55,
               fever: 0.4, no_appetite: 0.6, aches: 0.3, thirst: 0.3, lower_right: 0.1}
  Kidney stone:
    complaint: abdominal pain
    prior: 3
    symptoms: {flank: 0.88, waves: 0.8, bloody_urine: 0.6, restless: 0.6, nausea: 0.6,
               vomiting: 0.4, urination: 0.4, lower_right: 0.2}

  Migraine:
    complaint: headaches
    prior: 3
    symptoms: {throbbing: 0.85, one_sided: 0.65, light: 0.85, nausea: 0.75, aura: 0.3,
               vomiting: 0.3, stress: 0.45, neck: 0.35, dizziness: 0.3, blurred: 0.2}
  Tension headache:
    complaint: headaches
    prior: 3
    symptoms: {band: 0.85, neck: 0.7, stress: 0.75, insomnia: 0.4, light: 0.12,
               throbbing: 0.12, one_sided: 0.1}
  Cluster headache:
    complaint: headaches
    prior: 2
    symptoms: {one_sided: 0.96, watery_eye: 0.88, restless: 0.8, blocked_nose: 0.6,
               runny_nose: 0.55, insomnia: 0.55, light: 0.4, throbbing: 0.3, nausea: 0.2}
  Sinusitis:
    complaint: headaches
    prior: 2
    symptoms: {face: 0.88, blocked_nose: 0.88, runny_nose: 0.7, recent_cold: 0.75, fever: 0.4,
               phlegm: 0.4, one_sided: 0.3, throbbing: 0.3, allergies: 0.3}

  Hypothyroidism:
    complaint: tiredness
    prior: 2
    symptoms: {cold_intolerance: 0.78, weight_gain: 0.7, dry_skin: 0.72, constipation: 0.55,
               low_mood: 0.35, aches: 0.35, pallor: 0.25, no_interest: 0.15}
  Iron deficiency anaemia:
    complaint: tiredness
    prior: 3
    symptoms: {pallor: 0.8, breathless: 0.6, dizziness: 0.6, palpitations: 0.45,
               cold_intolerance: 0.35, dry_skin: 0.25, restless: 0.2}
  Type 2 diabetes:
    complaint: tiredness
    prior: 2
    symptoms: {thirst: 0.8, urination: 0.82, blurred: 0.45, hypertension: 0.55,
               weight_loss: 0.35, dry_skin: 0.3, insomnia: 0.25, weight_gain: 0.15}
  Depression:
    complaint: tiredness
    prior: 3
    symptoms: {low_mood: 0.9, no_interest: 0.85, insomnia: 0.75, stress: 0.6, no_appetite: 0.45,
               weight_loss: 0.25, weight_gain: 0.2, restless: 0.3, aches: 0.25}
