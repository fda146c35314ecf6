description: DCNv2 trained with a contrastive loss on its embeddings (Wang et al. 2023)
model:
  preset: dcn_v2
  contrastive: {}
