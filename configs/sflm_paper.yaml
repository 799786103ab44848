# Chen, Zhang, Zhang, Lee, Cheng and Li (2021), "Revisiting Self-Training for Few-Shot Learning of Language Model",
# arXiv 2110.01256v1. Points, as a mean or [mean, std] over five splits. Cells that our copy lacks are left out.
RoBERTa-base:
  ft: {
    sst2: [78.3, 3.7], sst5: [36.4, 2.1], mr: [69.5, 4.3], cr: [78.6, 4.3], mpqa: [69.2, 7.2], subj: [89.6, 0.8],
    mnli: [41.2, 2.2], mnli dev_mismatched: [42.9, 2.6], snli: [43.9, 3.1], qnli: [60.3, 3.7], rte: [50.3, 1.9],
    mrpc: [70.8, 19.9]}
  lmbff: {
    sst2: [89.9, 0.5], sst5: [45.8, 3.1], mr: [84.1, 1.7], cr: [89.5, 0.6], mpqa: [84.3, 1.1], subj: [88.3, 3.5],
    mnli: [60.2, 1.7], mnli dev_mismatched: [62.3, 1.4], snli: [65.8, 2.6], qnli: [60.6, 2.1], rte: [66.2, 3.4],
    mrpc: [77.7, 0.8],
    "sst2:mr": 87.3, "sst2:cr": 89.7, "mr:sst2": 90.7, "mr:cr": 89.5, "cr:sst2": 89.7, "cr:mr": 84.5}
  pet: {sst2: [89.8, 0.9], sst5: [46.7, 0.8], mr: [84.2, 1.2], cr: [89.4, 0.7], mpqa: [84.9, 0.9], subj: [90.0, 1.7]}
  pet_full: {
    sst2: [90.2, 0.8], sst5: [46.0, 1.2], mr: [85.0, 1.3], cr: [88.9, 1.0], mpqa: [84.1, 1.0], subj: [91.4, 0.7]}
  sflm: {
    sst2: [91.0, 0.7], sst5: [47.7, 1.1], mr: [86.6, 0.4], cr: [90.8, 0.6], mpqa: [86.5, 0.3], subj: [92.4, 0.7],
    "sst2:mr": 87.3, "sst2:cr": 90.8, "mr:sst2": 91.4, "mr:cr": 90.8, "cr:sst2": 90.3, "cr:mr": 85.5}
  sflm dropout: {sst2: 90.0, sst5: 46.0, mr: 84.7, cr: 89.7, mpqa: 85.7, subj: 90.9}
  sflm crop: {sst2: 89.6, sst5: 45.7, mr: 83.6, cr: 88.4, mpqa: 85.2, subj: 88.8}
  sflm swap: {sst2: 91.1, sst5: 41.8, mr: 86.1, cr: 89.2, mpqa: 85.4, subj: 92.3}
  sflm deletion: {sst2: 90.3, sst5: 44.1, mr: 83.7, cr: 89.8, mpqa: 86.3, subj: 90.0}
  sflm 0.1: {sst2: 90.62}
  sflm 0.2: {sst2: 90.14}
DistilRoBERTa:
  ft: {cr: 71.0, mpqa: 71.7, subj: 86.6}
  lmbff: {cr: 84.8, mpqa: 79.8, subj: 87.5}
  pet: {cr: 86.5, mpqa: 80.6, subj: 88.3}
  pet_full: {cr: 87.2, mpqa: 80.6, subj: 88.0}
  sflm: {cr: 87.9, mpqa: 82.0, subj: 89.5}
