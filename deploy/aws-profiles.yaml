AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  The instance profiles that cluster.yaml names. Ray gives workers none, and the one that it would make for the head
  may not start a worker that has one.

Parameters:
  Bucket:
    Type: String
    Description: The name of the bucket that holds your data and results.

Resources:
  UseBucket:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:ListBucket, s3:ListBucketMultipartUploads]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}"}
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
            Resource: {"Fn::Sub": "arn:${AWS::Partition}:s3:::${Bucket}/*"}

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [{Ref: UseBucket}]

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      ManagedPolicyArns: [{Ref: UseBucket}]
      Policies:
        - PolicyName: start-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action:
                  - ec2:CreateTags
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceTypes
                  - ec2:RunInstances
                  - ec2:StartInstances
                  - ec2:StopInstances
                  - ec2:TerminateInstances
                Resource: "*"
              - Effect: Allow
                Action: [iam:PassRole]
                Resource: {"Fn::GetAtt": [WorkerRole, Arn]}
              - Effect: Allow # EC2 looks up ImageId with the rights of whoever starts the instance.
                Action: [ssm:GetParameter, ssm:GetParameters]
                Resource: {"Fn::Sub": "arn:${AWS::Partition}:ssm:*:*:parameter/aws/service/*"}

  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: jat-worker, Roles: [{Ref: WorkerRole}]}

  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: jat-head, Roles: [{Ref: HeadRole}]}
