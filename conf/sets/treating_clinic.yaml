# The clinic, with treatments. Model-written: the drugs are real, but their effects, prices and
# contraindications are simplified guesses that no clinician has checked. It is a learning task, not
# medical knowledge.
kind: treating_clinic
extends: clinic.yaml

# A patient never mentions these unasked.
hidden_risks:
  penicillin_allergy: {chance: 0.2, words: an allergy to penicillin}
  ulcer: {chance: 0.2, words: a stomach ulcer}
  weak_kidneys:
    {chance: 0.2, exam: Creatinine, price: 20,
     present: Creatinine is high., absent: Creatinine is normal.}

# `helps` has the chance for each condition. `unsafe_with` names these risks, or the clinic's own.
treatments:
  Amoxicillin:
    {price: 10, helps: {Pneumonia: 0.9, Sinusitis: 0.9}, unsafe_with: [penicillin_allergy]}
  Doxycycline: {price: 15, helps: {Pneumonia: 0.55, Sinusitis: 0.5}, unsafe_with: [pregnancy]}
  Oseltamivir: {price: 60, helps: {Influenza: 0.9}, unsafe_with: [weak_kidneys]}
  Salbutamol: {price: 15, helps: {Asthma: 0.85, Acute bronchitis: 0.3}}
  Prednisolone: {price: 10, helps: {Asthma: 0.8, Pericarditis: 0.5}, unsafe_with: [ulcer]}
  Rest and fluids: {price: 0, helps: {Acute bronchitis: 0.85, Gastroenteritis: 0.85, Influenza: 0.4}}
  Glyceryl trinitrate: {price: 15, helps: {Stable angina: 0.85}, unsafe_with: [narrow_valve]}
  Bisoprolol: {price: 15, helps: {Stable angina: 0.7}}
  Omeprazole: {price: 15, helps: {Acid reflux: 0.85}}
  Antacid: {price: 5, helps: {Acid reflux: 0.55}}
  Colchicine: {price: 30, helps: {Pericarditis: 0.85}, unsafe_with: [weak_kidneys, pregnancy]}
  Ibuprofen:
    price: 5
    helps: {Costochondritis: 0.9, Tension headache: 0.9, Kidney stone: 0.85, Pericarditis: 0.6,
            Migraine: 0.5}
    unsafe_with: [ulcer, pregnancy]
  Paracetamol: {price: 5, helps: {Costochondritis: 0.45, Tension headache: 0.5, Migraine: 0.35}}
  Appendicectomy: {price: 900, helps: {Appendicitis: 0.95}}
  Cholecystectomy: {price: 900, helps: {Cholecystitis: 0.9}}
  Piperacillin:
    {price: 80, helps: {Appendicitis: 0.6, Cholecystitis: 0.65}, unsafe_with: [penicillin_allergy]}
  Tamsulosin: {price: 20, helps: {Kidney stone: 0.5}}
  Sumatriptan: {price: 30, helps: {Migraine: 0.8, Cluster headache: 0.75}}
  Verapamil: {price: 20, helps: {Cluster headache: 0.6}}

# The best doctor gives up this many good outcomes to avoid one contraindicated treatment.
harm: 1.0
